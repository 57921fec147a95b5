import hashlib
import json
import os
import subprocess
from urllib.parse import unquote

import pytest
from cyclonedx.schema import SchemaVersion
from cyclonedx.validation.json import JsonStrictValidator

from envkiln.judge.scan.contents.components import Component
from envkiln.ship.publish.provenance import provenance, revision_of
from envkiln.ship.publish.sbom import sbom as sbom_of
from envkiln.store.cache import Cache
from support.images import image_of
from support.packages import tar_bytes

CELL = "tiny:py3.12-cpu"
SOURCE = """\
    sources:
      greeting: {path: greeting, builder: script, script: mkdir -p $DESTDIR$PREFIX && cp hello $DESTDIR$PREFIX}
"""


def require_valid(sbom):
    assert JsonStrictValidator(SchemaVersion.V1_6).validate_str(json.dumps(sbom)) is None
    references = [component["bom-ref"] for component in sbom["components"]]
    assert len(references) == len(set(references))
    assert {
        name for dependency in sbom["dependencies"] for name in (dependency["ref"], *dependency["dependsOn"])
    } <= set(references)


def identity(purl):
    return unquote(purl).partition("?")[0].lower().replace("_", "-")


def found_by_syft(layout):
    quiet = os.environ | {"SYFT_CHECK_FOR_APP_UPDATE": "false"}
    command = ["syft", "scan", f"oci-dir:{layout}", "--select-catalogers=+conda-meta-cataloger", "--output=json"]
    return json.loads(subprocess.run(command, env=quiet, capture_output=True, check=True).stdout)["artifacts"]


def test_the_sbom_is_valid_and_lists_what_the_image_holds(tiny):
    sbom, lock = tiny.json("sbom", CELL), tiny.project.locks.current(tiny.project.cell(CELL))
    require_valid(sbom)
    by_purl = {identity(component["purl"]): component for component in sbom["components"] if "purl" in component}

    listing = tiny.shell(CELL, "dpkg-query -Wf 'pkg:deb/debian/${Package}@${Version}\n'")
    assert {purl for purl in by_purl if purl.startswith("pkg:deb/")} == set(listing.split())
    for kind, pins in {"deb/debian": lock.debian, "conda": lock.conda, "pypi": lock.pypi}.items():
        for pin in pins:
            assert by_purl[identity(f"pkg:{kind}/{pin.name}@{pin.version}")]["hashes"][0]["content"] == pin.sha256

    named = {purl.partition("@")[0]: component for purl, component in by_purl.items()}
    assert named["pkg:pypi/six"]["licenses"] == named["pkg:pypi/pip"]["licenses"] == [{"expression": "MIT"}]
    assert named["pkg:conda/openssl"]["licenses"] == [{"expression": "Apache-2.0"}]
    assert {"license": {"name": "GPL-3+"}} in named["pkg:deb/debian/bash"]["licenses"]
    assert "upstream=glibc" in named["pkg:deb/debian/libc6"]["purl"]


def test_addresses_of_sources_keep_their_secrets_and_the_sbom_valid(made_up, monkeypatch):
    monkeypatch.setenv("TOKEN", "s3cret")
    links = {
        "https://ada:${TOKEN}@code.example/a.tar": ["https://code.example/a.tar"],
        "https://code.example/a b.tar?key=${TOKEN}": ["https://code.example/a%20b.tar"],
        "https://code.example/${TOKEN}/a.tar": [],
        "https://code.example/$TOKEN": [],
        "https://${TOKEN}.example/a.tar": [],
    }
    # In the cache already, so that none of these addresses is asked.
    sha256 = hashlib.sha256(code := tar_bytes({"a": ""})).hexdigest()
    Cache(made_up.cache).ensure("downloads", sha256, lambda to: to.write_bytes(code))
    built_from = {"sha256": sha256, "builder": "checkout", "prefix": "/opt/code"}
    sources = {f"code{number}": {"url": url, **built_from} for number, url in enumerate(links)}
    made_up.extend(f"sources: {json.dumps(sources)}")
    made_up.envkiln("lock")
    cell, image = made_up.project.cell("fake"), image_of([])
    lock = made_up.project.locks.current(cell)
    require_valid(document := sbom_of(cell, lock, image, [Component("os", "linux", "1", [], "etc/os-release")]))
    listed = [component for component in document["components"] if component["name"] in sources]
    assert [[link["url"] for link in source.get("externalReferences", ())] for source in listed] == list(links.values())
    assert "s3cret" not in json.dumps([document, provenance(cell, lock, image, "", None)])


def test_a_damaged_note_in_the_cache_does_not_reach_the_sbom(built):
    cell = built.project.cell("fake")
    right = built.project.documented(cell).sbom
    [note] = built.cache.glob("notes/installed-*")
    for damaged in (b"", b"\xff", note.read_bytes().replace(b"linux", b"xunil")):
        note.write_bytes(damaged)
        assert built.project.documented(cell).sbom == right


def test_provenance_names_the_image_and_every_input(built):
    statement, cell = built.json("sbom", "fake", "--provenance"), built.project.cell("fake")
    assert f"sha256:{statement['subject'][0]['digest']['sha256']}" == built.project.images.last(cell).digest
    inputs = statement["predicate"]["buildDefinition"]["resolvedDependencies"]
    lock = built.project.locks.current(cell)
    assert [pin["digest"]["sha256"] for pin in inputs] == [pin.sha256 for pin in (lock.base, *lock.inputs)]


def test_provenance_names_a_commit_only_if_it_holds_the_matrix(workspace):
    def git(*words):
        someone = ["-c", "user.name=tests", "-c", "user.email=tests@example.com"]
        return subprocess.check_output(["git", *someone, *words], cwd=workspace.path, text=True).strip()

    workspace.write("matrix.yaml", "one")
    git("init", "--quiet")
    git("commit", "--allow-empty", "--message=Start")
    assert revision_of(workspace.matrix) is None
    git("add", ".")
    git("commit", "--message=Add a matrix")
    git("tag", "--message=One", "v1")
    assert revision_of(workspace.matrix) == git("rev-parse", "HEAD")
    workspace.write("matrix.yaml", "other")
    assert revision_of(workspace.matrix) == f"{git('rev-parse', 'HEAD')}-dirty"


@pytest.mark.slow
@pytest.mark.needs("syft")
def test_the_sbom_covers_the_packages_that_syft_finds(like_tiny):
    like_tiny.write("greeting/hello", "hello")
    like_tiny.matrix.write_text(like_tiny.matrix.read_text() + "    conda: [setuptools]\n" + SOURCE)
    like_tiny.envkiln("build")
    require_valid(sbom := like_tiny.json("sbom", CELL))
    ours = {identity(component.get("purl", "")) for component in sbom["components"]}
    assert "pkg:generic/greeting" in ours

    found = found_by_syft(like_tiny.layout)
    # What syft calls a binary is a file of one of those packages, guessed from its strings.
    assert {component["type"] for component in found} - {"binary"} == {"deb", "conda", "python"}
    theirs = (
        component["purl"] or f"pkg:conda/{component['name']}@{component['version']}"
        for component in found
        if component["type"] != "binary"
    )
    assert set(map(identity, theirs)) - ours == set()


@pytest.mark.slow
def test_the_sbom_of_a_cell_on_a_base_image_has_the_packages_of_that_image(tiny, workspace, registry):
    workspace.write(
        "matrix.yaml",
        f"environments: {{derived: {{python: 3.12, base_python: true, base: 'oci:{tiny.layout}:{CELL}'}}}}",
    )
    workspace.envkiln("build")
    require_valid(sbom := workspace.json("sbom", "derived"))
    ours, of_base = (
        {identity(component.get("purl", "")) for component in one["components"]}
        for one in (sbom, tiny.json("sbom", CELL))
    )
    assert ours >= of_base | {f"pkg:oci/base@{tiny.project.images.last(tiny.project.cell(CELL)).digest}"}

    workspace.envkiln("publish", "--to", registry.address, env=registry.env)
    assert workspace.json("list", "--changed-since=build/release.json") == []
