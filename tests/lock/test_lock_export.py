"""Real uv, pip and micromamba install what `lock --export` writes."""

import gzip
import json
import os
import subprocess
import sys
import tomllib
from importlib.metadata import distributions

import pytest
from packaging.pylock import Pylock
from uv import find_uv_bin

from envkiln import InputError
from support.packages import EVERY_REQUEST, answer, commit, tar_bytes

PYTHON = "{}.{}".format(*sys.version_info)
FILES = {"pylock": "pylock.toml", "requirements": "requirements.txt"}
for_pip = pytest.mark.parametrize("format", FILES)
with_each_installer = pytest.mark.parametrize(
    ("format", "installer"),
    [("pylock", "uv"), ("requirements", "uv"), pytest.param("requirements", "pip", marks=pytest.mark.slow)],
)

BACKEND = """\
import tomllib, zipfile

def build_wheel(folder, *_, **__):
    name = tomllib.load(open("pyproject.toml", "rb"))["project"]["name"]
    with zipfile.ZipFile(f"{folder}/{name}-2.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr(f"{name}-2.0.dist-info/METADATA", f"Metadata-Version: 2.1\\nName: {name}\\nVersion: 2.0\\n")
        wheel.writestr(f"{name}-2.0.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\n")
        wheel.writestr(f"{name}-2.0.dist-info/RECORD", "")
    return f"{name}-2.0-py3-none-any.whl"

build_editable = build_wheel
"""


def code(name, folder=""):
    system = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
    project = f'{system}[project]\nname = "{name}"\nversion = "2.0"\n'
    return {f"{folder}pyproject.toml": project, f"{folder}backend.py": BACKEND}


@pytest.fixture
def laptop(made_up, repository):
    """A project for this host's Python, so that installers can run."""
    repository.conda("python", f"{PYTHON}.99")
    repository.wheel("pip", "25.0")
    made_up.edit("python: 3.12", f"python: {PYTHON}")
    return made_up


def run(workspace, *words):
    """With none of this host's settings, so that only the file can name an index."""
    env = {"PATH": os.environ["PATH"], "HOME": str(workspace.path / "home"), "PIP_CONFIG_FILE": os.devnull}
    env |= {"PIP_DISABLE_PIP_VERSION_CHECK": "1", "UV_PYTHON_DOWNLOADS": "never"}
    done = subprocess.run(list(map(str, words)), cwd=workspace.path, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def export(workspace, format, **options):
    done = workspace.envkiln("lock", "--export", format, **options)
    (workspace.path / FILES.get(format, "explicit.txt")).write_text(done.stdout)
    if format == "pylock":
        Pylock.from_dict(tomllib.loads(done.stdout))
    return done


def versions_in(folder):
    return {one.name: one.version for one in distributions(path=[str(folder)]) if one.name != "pip"}


def installed(workspace, format, installer="uv", platform="linux"):
    target = workspace.path / f"on-{platform}"
    command = [sys.executable, "-m", "pip", "install"]
    if installer == "uv":
        command = [find_uv_bin(), "pip", "install", "--python", sys.executable, "--python-platform", platform]
    run(workspace, *command, "--no-deps", "--target", target, "-r", FILES[format])
    return versions_in(target)


@with_each_installer
def test_wheels_and_condas_distributions_come_at_the_images_versions(laptop, repository, format, installer):
    for name in ("array", "unpublished"):
        repository.conda_python(name, "1.0")
    repository.wheel("array")
    repository.wheel("lib", requires=["array"])
    laptop.extend("conda: [unpublished, array]\npip: [lib]")
    laptop.envkiln("lock")
    for name in ("array", "lib", "unpublished"):
        repository.wheel(name, "2.0")
    assert "no index has their versions: unpublished 1.0" in export(laptop, format).stderr
    assert installed(laptop, format, installer) == {"array": "1.0", "lib": "1.0"}


@for_pip
def test_a_cell_that_asks_nothing_of_pip_has_its_distributions_too(laptop, repository, format):
    for name, needs in (("array", []), ("helper", []), ("conda", ["helper", "array"])):
        repository.conda_python(name, depends=needs)
        repository.wheel(name)
    laptop.edit("conda_cli: false", "conda: [array]")
    assert "only the conda command needs them: conda, helper" in export(laptop, format).stderr
    assert installed(laptop, format) == {"array": "1.0"}


@for_pip
def test_other_systems_get_their_own_files_and_requirements(laptop, repository, format):
    needs = ["driver; sys_platform == 'linux'", "colours; os_name == 'nt'"]
    for tag in ("manylinux_2_17_x86_64", "macosx_11_0_arm64", "win_amd64"):
        repository.wheel("fast", requires=needs, tag=f"cp38-abi3-{tag}")
    repository.wheel("fast", tag="cp27-cp27m-win32")
    repository.wheel("driver", tag="py3-none-manylinux_2_17_x86_64")
    repository.wheel("colours")
    repository.wheel("nvidia_ml_py")
    laptop.extend("pip: [fast, nvidia-ml-py]")
    done = export(laptop, format)
    assert "installed only on Linux: driver\n" in done.stderr and "cp27" not in done.stdout
    found = [set(installed(laptop, format, platform=system)) for system in ("linux", "macos", "windows")]
    assert found == [{"fast", "nvidia_ml_py", *more} for more in (["driver"], [], ["colours"])]


def test_only_pylock_adds_what_an_indexs_build_needs_beyond_condas(laptop, repository):
    repository.conda_python("array", "1.0.post3")
    repository.wheel("array", requires=["kit[blas]<2", "pip<20"])
    for version in ("1.0", "2.0"):
        repository.wheel("kit", version, requires=["blas; extra == 'blas'"])
    repository.wheel("blas")
    laptop.extend("conda: [array]")
    assert "array 1.0 requires pip<20" in export(laptop, "pylock").stderr
    assert installed(laptop, "pylock") == {"array": "1.0", "kit": "1.0", "blas": "1.0"}
    assert "also need: kit 1.0, blas 1.0" in export(laptop, "requirements").stderr
    assert installed(laptop, "requirements", platform="x86_64-manylinux_2_28") == {"array": "1.0"}


@with_each_installer
@pytest.mark.parametrize("has_hashes", [True, False])
def test_no_namesake_stands_in_for_a_private_project(laptop, repository, format, installer, has_hashes):
    (own := repository.part("own")).wheel("acme", files={"acme.py": "ours"})
    own.wheel("six", "0.1")
    own.conda_python("secret")
    repository.wheel("acme", files={"acme.py": "theirs"}, tag=f"py{PYTHON.replace('.', '')}-none-any")
    for name in ("six", "secret"):
        repository.wheel(name)
    commit(laptop.path / "environments/app", code("app"))
    laptop.extend(f"indexes: [{{url: {own.url}/simple, only: [acme]}}]\nchannels: [{own.url}/channel]")
    laptop.extend(f"conda: [secret]\npip: [acme, six{'' if has_hashes else ', ./app'}]")
    assert "not on an index of your own: secret" in export(laptop, format).stderr
    assert installed(laptop, format, installer).keys() - {"app"} == {"acme", "six"}
    assert (laptop.path / "on-linux/acme.py").read_text() == "ours"


@for_pip
def test_a_local_version_gives_way_where_it_has_no_files(laptop, repository, format):
    (own := repository.part("whl/cpu")).wheel("torch", "2.5.1+cpu", tag="py3-none-manylinux_2_17_x86_64")
    repository.wheel("torch", "2.5.1", tag="py3-none-macosx_11_0_arm64")
    laptop.extend(f"indexes: [{own.url}/simple]\npip: [torch]")
    export(laptop, format)
    assert installed(laptop, format) == {"torch": "2.5.1+cpu"}
    assert installed(laptop, format, platform="macos") == {"torch": "2.5.1"}


@with_each_installer
@pytest.mark.parametrize("more", ["", "trees"])
def test_code_and_files_come_from_where_the_image_has_them(laptop, bwrap, repository, format, installer, more):
    laptop.env["ENVKILN_BWRAP"] = str(bwrap)
    other = repository.part("other")
    repository.publish("plain", "plain-2.0.tar.gz", gzip.compress(tar_bytes(code("plain", "plain-2.0/"))))
    other.publish("packed", "main.tar.gz", gzip.compress(tar_bytes(code("packed", "main/"))))
    for name, folder in (("near", "."), ("linked", "wheels")):
        laptop.write(f"{folder}/{name}-1.0-py3-none-any.whl", other.wheel(name).read_bytes())
    lines = ["plain", f"{other.url}/simple/packed/main.tar.gz", f"{other.url}/simple/far/{other.wheel('far').name}"]
    lines += ["./near-1.0-py3-none-any.whl", "-f wheels", "linked"]
    expected = {"plain": "2.0", "packed": "2.0", "far": "1.0", "near": "1.0", "linked": "1.0"}
    commit(git := laptop.path / "git", code("tool", "python/"))
    if more:
        commit(laptop.path / "environments/my app", code("app"))
        lines += [f"git+file://{git}@main#subdirectory=python", "-e './my app'"]
        expected |= {"tool": "2.0", "app": "2.0"}
    laptop.extend(f"pip: {json.dumps(lines)}")
    laptop.envkiln("lock")
    commit(git, code("renamed", "python/"))
    assert str(laptop.matrix.parent) not in export(laptop, format).stdout
    assert installed(laptop, format, installer) == expected


@for_pip
def test_what_the_image_replaced_or_built_its_own_way_is_named(laptop, repository, format):
    for name in ("vision", "vision_headless"):
        repository.wheel(name, files={"vision.py": name})
    repository.wheel("app", requires=["vision", "unwanted"])
    laptop.write("native/Makefile", "")
    laptop.extend("pip: [app, vision-headless]\npip_exclude: [unwanted]")
    laptop.extend("sources: {native: {path: native, builder: checkout, prefix: /native}}")
    stderr = export(laptop, format).stderr
    assert "has vision-headless in its place" in stderr and "from `sources`: native" in stderr
    assert installed(laptop, format).keys() == {"app", "vision_headless"}


@pytest.mark.needs("micromamba")
@pytest.mark.parametrize("installer", ["uv", "pip"])
def test_condas_list_and_the_requirements_make_the_whole_environment(laptop, repository, installer):
    site = f"lib/python{PYTHON}/site-packages"

    def installable(name, version, files, depends=()):
        index = {"name": name, "version": version, "build": "0", "build_number": 0}
        paths = [{"_path": path, "path_type": "hardlink", "size_in_bytes": len(files[path])} for path in files]
        info = {
            "info/index.json": json.dumps(index),
            "info/paths.json": json.dumps({"paths": paths, "paths_version": 1}),
        }
        repository.conda(name, version, files | info, depends=depends)

    installable("python", f"{PYTHON}.99", {"share/python": ""})
    installable("pip", "25.0", {"share/pip": ""})
    for name, version, own in (("torch", "2.5.1", "2.5.1.post303"), ("old", "1.0", "1.0"), ("array", "1.0", "1.0")):
        metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {own}\n"
        files = {f"{site}/{name}-{own}.dist-info/METADATA": metadata}
        installable(name, version, files, ["python", *(["old"] if name == "array" else [])])
        repository.wheel(name, version)
    repository.wheel("old", "2.0")
    repository.wheel("lib", requires=["old>=2", "torch"])
    laptop.extend("conda: [torch, array]\npip: [lib]")
    assert "wheels in their place: old" in export(laptop, "conda-explicit").stderr
    export(laptop, "requirements")
    run(laptop, find_uv_bin(), "venv", "--python", sys.executable, "venv")
    run(laptop, "micromamba", "create", "--yes", "--no-rc", "--prefix", laptop.path / "conda", "--file", "explicit.txt")
    # The made-up Python can't run, so a real one takes over its packages.
    (laptop.path / "venv" / site).rename(laptop.path / "unused")
    (laptop.path / "venv" / site).symlink_to(laptop.path / "conda" / site)
    python = ("--python", "venv/bin/python")
    command = [find_uv_bin(), "pip", "install", *python]
    if installer == "pip":
        command = [sys.executable, "-m", "pip", *python, "install"]
    run(laptop, *command, "--no-deps", "-r", "requirements.txt")
    assert versions_in(laptop.path / "conda" / site) == {
        "torch": "2.5.1.post303",
        "array": "1.0",
        "old": "2.0",
        "lib": "1.0",
    }
    assert not (laptop.path / "conda" / site / "array.py").exists()


@pytest.mark.parametrize("format", [*FILES, "conda-explicit"])
def test_no_credential_is_written(laptop, repository, format):
    (own := repository.part("path-token")).wheel("lib")
    own.conda("tool")
    repository.faults[EVERY_REQUEST] = lambda handler: (
        "path-token" in handler.path and not handler.headers["Authorization"] and answer(handler, 401)
    )
    address = f"{repository.url.replace('//', '//me:${PASSWORD}@')}/${{TOKEN}}"
    laptop.extend(f"indexes: ['{address}/simple']\nchannels: ['{address}/channel']\nconda: [tool]\npip: [lib]")
    done = export(laptop, format, env={"PASSWORD": "hunter22", "TOKEN": "path-token"})
    assert f"{repository.url}/${{TOKEN}}/" in done.stdout and "without their credentials" in done.stderr
    assert not any(secret in done.stdout + done.stderr for secret in ("hunter22", "path-token", "me:"))


def test_several_cells_go_into_a_folder(laptop):
    laptop.edit(f"python: {PYTHON}", "python: [3.11, 3.12]")
    for to in ((), ("--to", "pylock.toml")):
        assert "--to FOLDER/" in laptop.envkiln("lock", "--export", "pylock", *to, status=2).stderr
    assert not list(laptop.path.glob("environments/locks"))
    first, _ = laptop.json("lock", "--export", "pylock", "--to", "out")
    assert (first["state"], first["export"]["path"]) == ("created", "out/fake/py3.11-cpu.amd64/pylock.toml")
    assert (laptop.path / first["export"]["path"]).read_text() == first["export"]["text"]


def test_paths_in_a_pylock_start_from_its_own_folder(laptop):
    commit(laptop.path / "environments/app", code("app"))
    laptop.extend("pip: [./app]")
    assert "wrote out/pylock.toml" in laptop.envkiln("lock", "--export", "pylock", "--to", "out/").stdout
    assert 'path = "../environments/app"' in (laptop.path / "out/pylock.toml").read_text()


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--export requirements --to environments/list.txt", "would overwrite environments/list.txt"),
        ("--export pylock --to lock.toml", "name the file pylock.toml"),
        ("--export pylock --check", "--check can't be combined"),
        ("--to out", "give --export"),
    ],
)
def test_a_wrong_place_is_refused(laptop, words, cause):
    laptop.write("list.txt", "")
    laptop.extend("pip: [-r list.txt]")
    assert cause in laptop.envkiln("lock", *words.split(), status=2).stderr


def test_only_condas_list_needs_no_index(laptop, repository):
    wheel = repository.wheel("lib")
    laptop.extend("pip: [lib]")
    laptop.envkiln("lock")
    assert "@EXPLICIT" in export(laptop, "conda-explicit", env={"ENVKILN_OFFLINE": "1"}).stdout
    assert "offline" in laptop.envkiln("lock", "--export", "pylock", env={"ENVKILN_OFFLINE": "1"}, status=2).stderr
    wheel.unlink()
    repository.wheel("lib", "2.0")
    assert "lock --update lib" in laptop.envkiln("lock", "--export", "pylock", status=2).stderr


def test_the_api_exports_a_current_lock(laptop, tmp_path):
    project = laptop.project
    (cell,) = project.cells()
    with pytest.raises(InputError, match="has no lock"):
        project.export_lock(cell, "conda-explicit")
    laptop.envkiln("lock")
    with pytest.raises(InputError, match="did you mean 'pylock'"):
        project.export_lock(cell, "pylok")
    exported = project.export_lock(cell, "conda-explicit", tmp_path / "list.txt")
    assert "/noarch/pip-25.0-0.tar.bz2#" in exported.text == (tmp_path / "list.txt").read_text()
