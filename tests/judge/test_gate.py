"""All that leaves the machine passes one gate."""

import gzip
import io
import json
import shutil
import tarfile
from dataclasses import replace
from pathlib import Path

import pytest

from envkiln.image.layout import Layout
from envkiln.judge.audit.evidence.scan import scan_layer
from envkiln.judge.audit.store import layer_scans
from envkiln.judge.gate import Gate
from support import credentials
from support.advisories import advisory, write_zip
from support.credentials import github_token, private_key
from support.images import blob_of, image_of, tar_of
from support.made_up import CELL, files_of

WAIVER = "waivers: [{{id: {}, path: '{}', reason: It guards nothing., expires: 2999-01-01}}]"
CLOUD = "machines: {node: {os: debian-12, cells: [fake], clouds: [qemu], qemu: {source: disk.qcow2}}}"


@pytest.fixture
def ways_out(made_up, registry, crane):
    made_up.env |= registry.env | {"ENVKILN_CRANE": str(crane)}
    return {
        "publish": ["publish", "--to", f"{registry.address}/team"],
        "export": ["export", "--format", "oci-archive", "--to", "out/export"],
        "push": ["build", "--push", f"{registry.address}/pushed"],
        "shared cache": ["build", "--shared-cache", "out/shared"],
        "render": ["render", "-o", "out/rendered"],
    }


def all_bytes(data):
    """A file's bytes, with all that it holds as gzip or tar."""
    if data.startswith(b"\x1f\x8b"):
        return all_bytes(gzip.decompress(data))
    if data[257:262] != b"ustar":
        return data
    with tarfile.open(fileobj=io.BytesIO(data)) as archive:
        return b"".join(all_bytes(archive.extractfile(member).read()) for member in archive if member.isfile())


def what_left(workspace, registry):
    files = [path.read_bytes() for path in (workspace.path / "out").rglob("*") if path.is_file()]
    for write in registry.writes():
        if "digest=sha256" in write:
            repository, digest = write.split("/v2/")[1].split("/blobs/")[0], write.rpartition("sha256")[2][-64:]
            files.append(registry.get(f"{repository}/blobs/sha256:{digest}").content)
    return b"".join(map(all_bytes, files)).decode(errors="replace")


def test_no_credential_of_an_imported_repository_reaches_an_output(made_up, ways_out, registry, repository):
    in_files, variables = credentials.in_files(), credentials.in_variables()
    planted = in_files | credentials.in_credential_files()
    for path, (text, value) in planted.items():
        made_up.write(f"../app/{path}", text.format(value))
    typed = {name: text.format(value) for name, (text, value) in variables.items()} | {"PAD_TOKEN": "<pad>"}
    made_up.write("../app/environment.yml", f"dependencies: [python=3.12]\nvariables: {json.dumps(typed)}\n")
    made_up.write("../app/main.py", "print('the application')\n")
    settings = "base: oci:../base, conda_cli: false, bytecode: false, files: {/app: ../app}"
    made_up.write("matrix.yaml", f"defaults: {{{settings}}}\nenvironments: {{}}\n")
    values = [value for _, value in [*planted.values(), *variables.values()]]
    said = made_up.envkiln("import", "app/environment.yml", "--name", "app").stderr + made_up.envkiln("build").stderr

    for words in ways_out.values():
        said += (refusal := made_up.envkiln(*words, status=1).stderr)
        assert [path for path in [*in_files, "environment.yml"] if f"secret at /app/{path}:" not in refusal] == []
    said += made_up.envkiln("audit", status=1).stdout
    left = what_left(made_up, registry)
    assert [value for value in values if value in left + said] == []

    excluded = json.dumps([*in_files, "environment.yml"])
    made_up.edit("{/app: ../app}", f"{{/app: {{from: ../app, exclude: {excluded}}}}}")
    made_up.envkiln("build")
    for words in ways_out.values():
        made_up.envkiln(*words)
    left = what_left(made_up, registry) + (made_up.path / "build/release.json").read_text()
    assert left.count("the application") >= len(ways_out) - 1 and "PAD_TOKEN=<pad>" in left
    assert [value for value in values if value in left] == []


@pytest.mark.parametrize(
    ("keys", "finding", "path"),
    [
        ("files: {/srv/tls.key: key.pem}", "private-key", "/srv/tls.key"),
        (f"env: {{HF_TOKEN: {credentials.hugging_face_token()}}}", "secret", "ENV HF_TOKEN"),
    ],
    ids=["a key", "a variable"],
)
def test_a_secret_stops_every_way_out_until_it_is_waived(made_up, ways_out, keys, finding, path):
    made_up.write("key.pem", private_key())
    made_up.extend(keys)
    made_up.envkiln("build")
    for words in [*ways_out.values(), [*ways_out["publish"], "--allow-audit-errors"]]:
        assert f"{finding} at {path}" in made_up.envkiln(*words, status=1).stderr
    made_up.write("audit.yaml", WAIVER.format(finding, path))
    for words in ways_out.values():
        made_up.envkiln(*words)


def test_a_push_sends_the_image_that_passed_and_not_one_built_meanwhile(made_up, ways_out, registry, monkeypatch):
    made_up.write("app/main.py", "the application")
    made_up.extend("files: {/app: app}")
    judge = Gate.for_a_push

    def judge_and_then_build_another(gate, built):
        judge(gate, built)
        made_up.write("app/main.py", github_token())
        made_up.envkiln("build")

    monkeypatch.setattr(Gate, "for_a_push", judge_and_then_build_another)
    for name, value in made_up.env.items():
        monkeypatch.setenv(name, value)
    made_up.project.build(made_up.project.cells(), push=ways_out["push"][-1])
    left = what_left(made_up, registry)
    assert "the application" in left and github_token() not in left


def test_a_secret_that_a_step_writes_or_an_own_wheel_holds_is_found(with_shell, ways_out, repository):
    with_shell.write("wheels/own-1.0-py3-none-any.whl", wheel_holding(repository, "own", github_token(1)))
    wheel_holding(repository, "theirs", github_token(2))
    token = github_token(3)
    with_shell.extend(
        f"pip: [theirs, wheels/own-1.0-py3-none-any.whl]\nrun: ['echo {token[:9]}\"\"{token[9:]} >/made']"
    )
    refusal = with_shell.envkiln(*ways_out["push"], status=1).stderr
    assert "secret at /made" in refusal and "own.py" in refusal and "theirs" not in refusal.partition("may not")[2]
    found = {one["path"].rpartition("/")[2] for one in audited(with_shell) if one["id"] == "secret"}
    assert found == {"made", "own.py"}


def test_a_secret_is_found_in_a_steps_text_and_among_pythons_own_files(with_shell, ways_out):
    own = f"/opt/conda/lib/python3.12/sitecustomize.py: {{text: 'KEY = \"{github_token()}\"'}}"
    with_shell.extend(f"run: [export PGPASSWORD=marmalade]\nfiles: {{{own}}}")
    refusal = with_shell.envkiln(*ways_out["push"], status=1).stderr
    assert "spec.json: a value for PGPASSWORD" in refusal and "sitecustomize.py: a GitHub token" in refusal


def test_what_a_build_sees_of_its_own_layers_is_what_reading_them_gives(with_shell, monkeypatch):
    with_shell.write("app/log.txt", "a line\n" * 400_000 + github_token(1))
    with_shell.write("app/tool", Path(shutil.which("cat")).read_bytes())
    with_shell.write("app/gone.py", f"KEY = '{github_token(2)}'")
    with_shell.extend("files: {/app: app}\nrun: [cp /app/log.txt /a && cp -l /a /b && cp -s /a /c && rm /app/gone.py]")
    project = with_shell.project
    for name, value in with_shell.env.items():
        monkeypatch.setenv(name, value)
    [built] = project.build(project.cells())
    own = [layer for layer in built.image.layers[1:] if layer.digest not in built.package_layers]
    read = [scan_layer(layer) for layer in own]
    monkeypatch.delattr("envkiln.judge.audit.store.scan_layer")
    seen = layer_scans(replace(built.image, layers=tuple(own)), project.cache, project.reporter, skipping=())
    assert [list(scan.items()) for scan in seen] == [list(scan.items()) for scan in read]
    holding = {path for scan in seen for path, file in scan.items() if file.secrets}
    assert holding == {"/app/log.txt", "/app/gone.py", "/a"}


def wheel_holding(repository, name, token):
    return repository.wheel(name, "1.0", files={f"{name}.py": f"KEY = '{token}'"}).read_bytes()


def audited(workspace, *targets):
    return workspace.json("audit", *targets, status=1)["findings"]


def test_the_audit_finds_the_same_in_anyones_image(workspace):
    site, token = "usr/lib/python3/site-packages", f"KEY = '{github_token()}'".encode()

    def installed(name, *more):
        info = f"{site}/{name}-1.dist-info"
        records = [
            (f"{info}/METADATA", f"Name: {name}\nVersion: 1\n".encode()),
            (f"{info}/RECORD", f"{name}.py,,".encode()),
        ]
        return [(f"{site}/{name}.py", token), *records, *((f"{info}/{one}", b"{}") for one in more)]

    first = [*installed("theirs"), *installed("own", "direct_url.json"), *installed("edited")]
    first += [("root/.git-credentials", b"https://ci:a@example.org\n")]
    second = [("root/.wh..git-credentials", b""), (f"{site}/edited.py", token + b"\n")]
    image = image_of([blob_of(workspace.path, tar_of(*layer)) for layer in (first, second)])
    image.config["config"] |= {
        "Env": ["PGPASSWORD=marmalade"],
        "Labels": {"source": "https://ci:marmalade@example.org"},
    }
    image.config["history"] = [{"created_by": f"RUN |1 TOKEN={github_token(1)} /bin/sh -c make"}, {}]
    Layout(workspace.path / "theirs").put("image", image)
    found = {one["path"]: one["message"] for one in audited(workspace, "oci:theirs") if one["id"] == "secret"}
    files = {f"/{site}/own.py", f"/{site}/edited.py", "/root/.git-credentials"}
    assert found.keys() == files | {"ENV PGPASSWORD", "LABEL source", "history"}
    assert "a later layer hides" in found["/root/.git-credentials"]


def test_a_clean_audit_is_not_reused_for_an_image_with_another_history(workspace):
    for name, arguments in (("clean", ""), ("leaking", f"|1 TOKEN={github_token()}")):
        image = image_of([blob_of(workspace.path, tar_of(("app/main.py", b"")))])
        image.config["history"] = [{"created_by": f"RUN {arguments} /bin/sh -c make"}]
        Layout(workspace.path / name).put("image", image)
    workspace.envkiln("audit", "oci:clean")
    assert [one["path"] for one in audited(workspace, "oci:leaking") if one["id"] == "secret"] == ["history"]


def released(workspace):
    return json.loads((workspace.path / "build/release.json").read_text())


def test_an_untested_image_passes_and_its_release_says_so(made_up, ways_out):
    made_up.envkiln("build")
    said = made_up.envkiln(*ways_out["publish"]).stderr
    assert "not tested" in said and "not scanned for vulnerabilities" in said
    assert released(made_up)["images"][0]["tested"] is False
    assert "not tested" in made_up.envkiln("release").stdout


def test_a_failed_test_is_kept_until_that_check_passes(with_shell, ways_out):
    with_shell.write("profiles/site.yaml", "checks: {it is fit: 'false'}")
    with_shell.write("profiles/any.yaml", "checks: {}")
    with_shell.extend("command: [/bin/bash, -c, 'true']")
    with_shell.envkiln("build")
    said = with_shell.envkiln("test", "--profile", "site", status=1).stdout
    assert ", 1 failed, " in said.splitlines()[0] and "FAILED       site: it is fit" in said
    assert "its command starts" not in said and "-v shows" in said
    assert "its command starts" in with_shell.envkiln("test", "-v").stdout
    shutil.rmtree(with_shell.path / "build")
    with_shell.envkiln("build")
    for way in ("publish", "export", "push"):
        assert "failed-test at site: it is fit" in with_shell.envkiln(*ways_out[way], status=1).stderr
    with_shell.envkiln("test", "--profile", "site", status=1)
    on_another_runner = {"ENVKILN_CACHE": str(with_shell.path / "other-cache")}
    assert "failed-test" in with_shell.envkiln(*ways_out["export"], env=on_another_runner, status=1).stderr

    with_shell.write("audit.yaml", WAIVER.format("failed-test", "site: *"))
    with_shell.envkiln(*ways_out["export"])
    with_shell.write("audit.yaml", "waivers: []")
    with_shell.write("profiles/site.yaml", "checks: {it is fit: 'true'}")
    with_shell.envkiln("test", "--profile", "site")
    with_shell.envkiln(*ways_out["publish"])
    assert released(with_shell)["images"][0]["tested"] and released(with_shell)["exports"][0]["tested"]


def test_export_and_cloud_apply_the_audit_and_the_scan_policy(made_up, repository):
    ways = [["export", "--format", "oci-archive"], ["cloud", "render"], ["cloud", "build", "--dry-run"]]
    repository.wheel("old", "1.0")
    made_up.write("cloud.yaml", CLOUD)
    made_up.write("disk.qcow2", "a disk")
    made_up.extend("pip: [old]\nfiles: {/usr/bin/tool: {text: '#!/no/such/shell', mode: 755}}\ncommand: [tool]")
    made_up.envkiln("build")
    write_zip(made_up.path / "data/PyPI.zip", advisory("A-1", "old", "2"))
    made_up.write("scan.yaml", "require_data: [PyPI]")
    made_up.env["ENVKILN_ADVISORIES"] = str(made_up.path / "data")
    for words in ways:
        assert "has errors" in made_up.envkiln(*words, status=1).stderr
        assert "old 1.0 has A-1" in made_up.envkiln(*words, "--allow-audit-errors", status=1).stderr
    assert not (made_up.path / "build/export").exists() and not (made_up.path / "build/cloud").exists()


def test_the_audit_of_a_stale_image_is_no_pass_and_names_the_file(made_up):
    made_up.write("app/main.py", "first")
    made_up.extend("files: {/app: app}")
    made_up.envkiln("build")
    assert files_of(made_up)["app/main.py"] == "first"
    made_up.write("app/main.py", "second")
    made_up.write("app/new.py", "")
    assert "(/app/main.py changed, /app/new.py is new)" in made_up.envkiln("audit", CELL, status=2).stderr
