"""`slim: true`, on made-up packages. tests/shipped/test_slim_images.py has Debian and the real ones."""

import csv
import json
import tarfile

import pytest

from envkiln.plan.plan import plan
from envkiln.plan.recipes import SourceBuild, StreamedPackageLayer
from envkiln.plan.slim_choice import slim_choice
from envkiln.spec.local_inputs import read_local_inputs
from support.advisories import advisory, deb, write_zip
from support.made_up import files_of, in_edition
from support.packages import symlink

SITE = "lib/python3.12/site-packages"
FOR_COMPILERS = ["include/native.h", "lib/libnative.a"]
NOT_FOR_RUNNING = ["share/man/man3/native.3", "share/doc/native/guide.html", "share/locale/fr/LC_MESSAGES/native.mo"]
FOR_RUNNING = ["lib/libnative.so.1", "share/doc/native/COPYING", "share/native/table.h", "lib/libcudadevrt.a"]


@pytest.fixture
def slim(made_up, repository):
    files = dict.fromkeys([*FOR_COMPILERS, *NOT_FOR_RUNNING, *FOR_RUNNING], "text")
    repository.conda("native", files=files | {"lib/native.link": symlink("libnative.a")})
    made_up.edit("    conda_cli: false\n", "    slim: true\n    conda: [native]\n")
    return made_up


def in_every_layer(workspace):
    """All paths under conda's prefix, so also those that a higher layer would hide, and whiteouts."""
    project, paths = workspace.project, set()
    for layer in project.images.last(project.cells()[0]).layers:
        with tarfile.open(layer.path) as archive:
            paths.update(one.name.removeprefix("opt/conda/") for one in archive if not one.isdir())
    return paths


def named_in_sbom(workspace):
    return {component["name"] for component in json.loads(workspace.envkiln("sbom", "fake").stdout)["components"]}


def test_what_is_left_out_is_in_no_layer_and_in_no_record(slim, repository):
    suite = {"app/tests/test_app.py": "", "app/tests/sample.bin": "data", "app-1.0.data/headers/app.h": ""}
    repository.wheel("app", files={"app/__init__.py": "", "app/docs/__init__.py": "", "app/include/k.h": "", **suite})
    slim.extend("pip: [app]\nfiles: {/opt/conda/share/man/tests/test_mine.py: {text: mine}}")
    slim.envkiln("build")
    paths, texts = in_every_layer(slim), files_of(slim)
    assert sorted(json.loads(texts["opt/conda/conda-meta/native-1.0-0.json"])["files"]) == sorted(FOR_RUNNING)
    assert {path for path in paths if "native" in path} < {*FOR_RUNNING, "conda-meta/native-1.0-0.json"}
    listed = {
        f"{SITE}/{row[0]}" for row in csv.reader(texts[f"opt/conda/{SITE}/app-1.0.dist-info/RECORD"].splitlines())
    }
    assert listed == {path for path in paths if "/app" in path} > {f"{SITE}/app/include/k.h"}
    assert {path for path in paths if "test" in path or "pip" in path or ".wh." in path} == {
        "share/man/tests/test_mine.py"
    }


def test_the_scan_and_the_sbom_name_only_what_is_there(slim, tmp_path):
    write_zip(tmp_path / "osv" / "all.zip", advisory("A-1", "pip"))

    def findings():
        return [found["id"] for found in slim.json("scan", "--advisories", tmp_path / "osv")["findings"]]

    slim.envkiln("lock")
    assert not findings()
    slim.envkiln("build")
    assert not findings() and named_in_sbom(slim) & {"pip", "native"} == {"native"}
    slim.edit("[native]", "[native, pip]")
    slim.envkiln("build")
    assert findings() == ["A-1"] and "pip" in named_in_sbom(slim)


@pytest.mark.parametrize("keys", ["pip: [pip]", "pip: [installs]", "conda: [native, manages]"])
def test_pip_stays_if_it_is_named_or_needed(slim, repository, keys):
    repository.wheel("installs", requires=["pip"])
    repository.conda("manages", depends=["pip"])
    slim.edit("conda: [native]", keys)
    slim.envkiln("build")
    assert "conda-meta/pip-25.0-0.json" in in_every_layer(slim)


@pytest.mark.parametrize("keys", ["conda: [native]\n    uses: [compile]", "conda: [native, gcc_impl_linux-64]"])
def test_an_image_that_compiles_keeps_headers_and_static_libraries(slim, repository, keys):
    repository.conda("gcc_impl_linux-64")
    slim.edit("conda: [native]", keys)
    slim.envkiln("build")
    assert in_every_layer(slim) & {*FOR_COMPILERS, *NOT_FOR_RUNNING} == set(FOR_COMPILERS)


def test_the_headers_that_nvrtc_reads_stay(slim, repository):
    repository.conda("cuda-cccl", files={"include/cub/cub.cuh": "text", "lib/libcub_static.a": "text"})
    slim.edit("[native]", "[cuda-cccl]")
    slim.envkiln("build")
    assert {path for path in in_every_layer(slim) if "cub" in path} == {"include/cub/cub.cuh"}


def test_an_edit_repeats_no_slimming_and_no_whole_package_is_packed(with_shell, slim):
    code = slim.write("app/main.py", "print(1)")
    slim.extend("files: {/app: app}\nrun: ['cp /app/main.py /copy']")
    (first,) = slim.json("build")
    packed = (json.loads(path.read_text()) for path in slim.cache.glob("layers/**/claims.json"))
    assert [len({*claims["native"]} & {"opt/conda/include/native.h"}) for claims in packed if "native" in claims] == [0]
    code.write_text("print(2)")
    (second,) = slim.json("build")
    again = {layer["holds"] for layer in second["layers"] if not layer["reused"]}
    assert first["digest"] != second["digest"] and not [label for label in again if "packages" in label]


def test_a_step_sees_the_slim_image_and_borrows_pip(with_shell, slim):
    slim.extend("run: ['cp /opt/conda/site-packages/pip-*/METADATA /saw; [ ! -e /opt/conda/include/native.h ]']")
    slim.envkiln("build")
    assert "Name: pip" in files_of(slim)["saw"] and not [path for path in in_every_layer(slim) if "pip" in path]


def test_a_source_is_compiled_against_whole_packages_and_stays_whole(with_shell, slim):
    slim.write("tool/README", "")
    script = "mkdir -p $DESTDIR/usr/include && cp /opt/conda/include/native.h $DESTDIR/usr/include/copy.h"
    slim.extend(f"sources: {{tool: {{path: tool, builder: script, against: [native], script: '{script}'}}}}")
    slim.envkiln("build")
    assert in_every_layer(slim) & {"usr/include/copy.h", "include/native.h"} == {"usr/include/copy.h"}
    (cell,) = slim.project.cells()
    lock = slim.project.locks.read(cell)
    (source,) = (one for one in plan(cell, lock, read_local_inputs(cell, lock)) if isinstance(one, SourceBuild))
    assert not [lower for lower in source.beneath if isinstance(lower, StreamedPackageLayer)]


@pytest.mark.parametrize(
    ("keys", "gone"),
    [
        ("", {"adduser", "apt", "dpkg", "libapt-pkg6.0", "perl-base"}),
        ("run: [id]", {"apt", "dpkg", "libapt-pkg6.0"}),
        ("apt: [python3-apt]", {"apt", "dpkg"}),
        ("apt: [apt]", set()),
    ],
)
def test_a_debian_package_stays_if_it_is_named_or_needed(slim, keys, gone):
    slim.envkiln("lock")
    lock = slim.project.locks.read(slim.project.cells()[0])
    essential = (deb(name, "1", essential=True) for name in ("bash", "dpkg", "perl-base"))
    others = [deb("apt", "1", depends="libapt-pkg6.0, adduser"), deb("python3-apt", "1", depends="libapt-pkg6.0, dpkg")]
    debs = (*essential, *others, deb("libapt-pkg6.0", "1"), deb("adduser", "1"))
    slim.extend(keys)
    on_debian = lock.model_copy(update={"base": None, "os": "debian-12", "debian": debs})
    assert slim_choice(slim.project.cells()[0], on_debian).debian == gone


@pytest.mark.parametrize("script", ["conda install -y x", "true && A=1 /opt/conda/bin/conda list || true"])
def test_a_step_that_calls_what_is_left_out_is_refused(like_tiny, script):
    like_tiny.extend(f"slim: true\nrun:\n  - echo 'apt-get; conda list' conda # conda\n  - {script}")
    refusal = like_tiny.envkiln("build", status=2).stderr
    assert "matrix.yaml:9:" in refusal and "conda_cli: true" in refusal


@pytest.mark.parametrize(("parent", "child"), [("true", "true"), ("true", "false"), ("false", "true")])
def test_layers_are_not_inherited_to_or_from_a_slim_cell_but_packages_are(slim, parent, child):
    slim.edit("slim: true", f"slim: {parent}\n    conda_cli: false")
    slim.matrix.write_text(f"{slim.matrix.read_text()}  child: {{extends: fake, slim: {child}}}\n")
    assert "name its lock file" in slim.envkiln("build", "child", status=2).stderr
    (lock,) = slim.path.glob("environments/locks/fake/*.json")
    slim.edit("extends: fake", f"extends: locks/fake/{lock.name}, base: 'oci:../base'")
    slim.envkiln("build", "child")


def test_an_earlier_edition_and_render_refuse_it(slim):
    in_edition(slim, 2)
    assert "lock --upgrade" in slim.envkiln("build", status=2).stderr
    slim.envkiln("lock", "--upgrade")
    slim.envkiln("build")
    assert "`slim`" in slim.envkiln("render", status=2).stderr
