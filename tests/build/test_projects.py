"""A local Python project: an edit runs no build backend, and gives what the backend would have."""

import random
import tarfile

import pytest

from envkiln.base.archives.entry import file, link
from envkiln.model.editions import editions
from envkiln.spec.stand_ins import only_copied

BACKENDS = {
    "setuptools": ("setuptools", "setuptools.build_meta"),
    "hatchling": ("hatchling", "hatchling.build"),
    "flit": ("flit_core", "flit_core.buildapi"),
    "poetry": ("poetry-core", "poetry.core.masonry.api"),
    "pdm": ("pdm-backend", "pdm.backend"),
    "uv": ("uv_build", "uv_build"),
}
CHECK_RECORD = """
import base64, hashlib, importlib.metadata
for one in importlib.metadata.files("mine"):
    if one.hash:
        data = one.read_binary()
        assert one.hash.value == base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("="), one
        assert one.size == len(data)
"""


def pyproject(backend, more='version = "1.0"'):
    requirement, module = BACKENDS[backend]
    return (
        f'[build-system]\nrequires = ["{requirement}"]\nbuild-backend = "{module}"\n'
        f'[project]\nname = "mine"\ndescription = "x"\nscripts.mine = "mine.cli:main"\n{more}\n'
    )


def with_project(workspace, files, line="./mine"):
    code = {"src/mine/__init__.py": "", "src/mine/cli.py": "def main(): print('one')\n", "tests/test_it.py": ""}
    for path, text in (code | files).items():
        workspace.write(f"mine/{path}", text)
    workspace.edit("[six]", f"[six, {line}]")
    return workspace.json("build")[0]


def after_an_edit(workspace):
    """Return the image, and whether a backend ran for it."""
    workspace.write("mine/src/mine/cli.py", f"def main(): print('two')  # {workspace.path}\n")
    ran = workspace.envkiln("build", "--verbose")
    assert workspace.shell("tiny", "mine") == "two"
    return workspace.json("build")[0], "building mine with" in ran.stderr


def installed(workspace):
    found = {}
    for layer in workspace.project.images.last(workspace.project.cells()[0]).layers[-8:]:
        with tarfile.open(layer.path) as archive:
            files = (one for one in archive if one.isfile() and "mine" in one.name and not one.name.endswith(".pyc"))
            found |= {one.name: (one.mode, archive.extractfile(one).read()) for one in files}
    return found


def test_an_edit_runs_no_backend_and_leaves_the_weights_alone(like_tiny):
    data = '[tool.setuptools.package-data]\nmine = ["*.bin"]'
    files = {"pyproject.toml": pyproject("setuptools") + data, "src/mine/w.bin": random.Random(0).randbytes(9_000_000)}
    before = with_project(like_tiny, files | {"unpackaged.bin": bytes(9_000_000)})
    after, ran = after_an_edit(like_tiny)
    new = [layer for layer in after["layers"] if layer["digest"] not in {one["digest"] for one in before["layers"]}]
    assert not ran and sum(layer["size"] for layer in new) < 10_000
    script = f"python -c '{CHECK_RECORD}'; cd /opt/conda/lib/python3.12/site-packages/mine; ls . __pycache__"
    assert {"w.bin", "cli.cpython-312.pyc"} <= set(like_tiny.shell("tiny", script).split())
    assert not [layer for layer in after["layers"] if "unpackaged" in layer["holds"]]
    like_tiny.write("mine/src/mine/cli.py", "def main(): print('live')\n")
    assert like_tiny.shell("tiny", "mine", "--live") == "live"


@pytest.mark.slow
@pytest.mark.parametrize("line", ["./mine", "-e ./mine"])
@pytest.mark.parametrize("backend", BACKENDS)
def test_stand_ins_give_what_each_backend_gives(like_tiny, backend, line):
    with_project(like_tiny, {"pyproject.toml": pyproject(backend), "src/mine/a.json": "{}", "README.md": "x"}, line)
    _, ran = after_an_edit(like_tiny)
    quick = installed(like_tiny)
    # An argument for the builder rules stand-ins out.
    like_tiny.extend("sources: {mine: {args: [--quiet]}}")
    assert "building mine with" in like_tiny.envkiln("build", "--verbose").stderr
    assert not ran and quick == installed(like_tiny) and len(quick) > 5
    like_tiny.write("mine/src/mine/cli.py", "def main(): print('live')\n")
    assert like_tiny.shell("tiny", "mine", "--live") == "live"


def test_a_setup_script_that_looks_into_a_module_gets_the_real_one(like_tiny):
    setup = """
        import setuptools
        text = open("src/mine/" + "cli" + ".py").read()
        setuptools.setup(
            name="mine", version="1.0", long_description=text, packages=["mine"], package_dir={"": "src"},
            entry_points={"console_scripts": ["mine = mine.cli:main"]},
        )
    """
    with_project(like_tiny, {"setup.py": setup})
    assert after_an_edit(like_tiny)[1]
    assert "print('two')" in like_tiny.shell("tiny", "cat /opt/conda/lib/python3.12/site-packages/mine-*/METADATA")


@pytest.mark.slow
def test_a_list_of_requirements_that_gets_a_stand_in_is_not_taken_for_empty(like_tiny):
    more = 'version = "1"\ndynamic = ["dependencies"]\n[tool.setuptools.dynamic]\ndependencies.file = "deps/my list.in"'
    with_project(like_tiny, {"pyproject.toml": pyproject("setuptools", more), "deps/my list.in": "six\n"})
    metadata = like_tiny.shell("tiny", "cat /opt/conda/lib/python3.12/site-packages/mine-*/METADATA")
    assert "Requires-Dist: six" in metadata


@pytest.mark.slow
def test_a_module_that_is_installed_under_another_name_follows_its_edits(like_tiny):
    like_tiny.write("mine/src/mine/sub/filler.py", "N = 1\n" * 20_000)
    like_tiny.matrix.with_name("mine").joinpath("src/mine/sub/__init__.py").symlink_to("../shared.py")
    with_project(like_tiny, {"pyproject.toml": pyproject("setuptools"), "src/mine/shared.py": "A = 1\n"})
    like_tiny.write("mine/src/mine/shared.py", "")
    like_tiny.envkiln("build")
    assert like_tiny.shell("tiny", "cat /opt/conda/lib/python3.12/site-packages/mine/sub/__init__.py") == ""


@pytest.mark.slow
def test_a_project_without_stand_ins_keeps_a_steps_folders_and_live_hides_no_package(like_tiny):
    like_tiny.extend("sources: {mine: {args: [--quiet]}}\nrun: [{script: 'chown 7 /opt/conda/lib', reads: []}]")
    with_project(like_tiny, {"pyproject.toml": pyproject("setuptools"), "wheel/__init__.py": ""})
    script = "stat -c %u /opt/conda/lib; mine; python -c 'from wheel import __version__'"
    assert like_tiny.shell("tiny", f"cd /; {script}", "--live").split() == ["7", "one"]


@pytest.mark.slow
def test_an_activation_script_that_a_project_installs_is_run(like_tiny):
    data = '[tool.setuptools.data-files]\n"etc/conda/activate.d" = ["env.sh"]'
    with_project(like_tiny, {"pyproject.toml": pyproject("setuptools") + data, "env.sh": "export MINE=active\n"})
    assert "MINE=active" in like_tiny.project.images.last(like_tiny.project.cells()[0]).config["config"]["Env"]


@pytest.mark.slow
def test_a_new_version_in_a_module_reaches_the_lock_and_later_edits_run_no_backend(like_tiny):
    files = {
        "pyproject.toml": pyproject("flit", 'dynamic = ["version"]'),
        "src/mine/__init__.py": "__version__ = '1.0'",
    }
    with_project(like_tiny, files)
    like_tiny.write("mine/src/mine/__init__.py", f"__version__ = '2.0'\n# {like_tiny.path}\n")
    like_tiny.envkiln("build")
    assert like_tiny.project.locks.read(like_tiny.project.cells()[0]).sources[0].version == "2.0"
    assert not after_an_edit(like_tiny)[1]


def test_the_target_of_a_link_that_a_backend_reads_gets_no_stand_in():
    code = {"pyproject.toml": file(pyproject("hatchling").encode()), "README.md": link("docs/index.md")}
    code |= {"docs/index.md": file(b""), "docs/other.md": file(b"")}
    assert only_copied(code, "", editions()[3].own_layers) == {"docs/other.md"}


@pytest.mark.parametrize(
    "files, real",
    [
        ({"pyproject.toml": pyproject("hatchling")}, []),
        ({"pyproject.toml": pyproject("hatchling", 'dynamic = ["version"]')}, ["mine/__init__.py"]),
        (
            {"pyproject.toml": pyproject("setuptools", 'x = {attr = "mine.meta.V"}')},
            ["mine/__init__.py", "mine/meta.py"],
        ),
        ({"pyproject.toml": pyproject("setuptools", 'x = {file = "mine/list.txt"}')}, ["mine/list.txt"]),
        ({"setup.py": "from setuptools import setup"}, ["mine/__init__.py", "mine/list.txt"]),
        ({"setup.py": "import mine"}, None),
        ({"setup.py": "open('mine/made.py', 'w')"}, None),
        ({"setup.py": "setup(cmdclass={})"}, None),
        ({"setup.py": "print 'old'"}, None),
        ({"pyproject.toml": pyproject("hatchling"), "hatch_build.py": ""}, None),
        ({"pyproject.toml": pyproject("hatchling").replace('"hatchling"', '"hatchling", "hatch-mypyc"')}, None),
    ],
)
def test_what_a_backend_may_look_into_gets_no_stand_in(files, real):
    code = {"mine/__init__.py": "__version__ = '1'", "mine/meta.py": "", "mine/cli.py": "", "mine/list.txt": ""}
    tree = {path: file(text.encode()) for path, text in (code | files).items()}
    assert only_copied(tree, "", editions()[3].own_layers) == (set() if real is None else code.keys() - real)
