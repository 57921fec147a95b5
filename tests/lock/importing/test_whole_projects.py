"""`import` of folders, of locks beside their projects, of odd and huge files, and into matrices of any shape."""

import json
import textwrap
import time

import pytest

from envkiln.base.errors import InputError
from envkiln.spec.imported.outdated import outdated

DEFAULTS = "defaults: {base: 'oci:../base', conda_cli: false, bytecode: false}\n"
PROJECT = '[project]\nname = "app"\nversion = "1"\n'
PINS = {"requirements.txt": "lib==1.0\n"}


@pytest.fixture
def site(made_up, repository):
    made_up.write("matrix.yaml", DEFAULTS)
    for name, version in (("lib", "1.0"), ("lib", "2.0"), ("other", "1.0")):
        repository.wheel(name, version)
    return made_up


def saved(site, files):
    for name, text in files.items():
        (path := site.path / "repo" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text))
    return site.path / "repo"


def imported(site, path, *options):
    """Return the new cell and the notes."""
    notes = site.json("import", path, "--offline", "--name", "new", *options)["notes"]
    return site.project.cell("new"), notes


@pytest.mark.parametrize(
    ("files", "pip"),
    [
        (PINS | {"pyproject.toml": PROJECT}, {"lib==1.0"}),
        (PINS | {"pyproject.toml": "[tool.black]\nline-length = 100\n"}, {"lib==1.0"}),
        (PINS | {"pyproject.toml": PROJECT + 'dynamic = ["dependencies"]\n'}, {"lib==1.0"}),
        (PINS | {"pyproject.toml": PROJECT + 'dependencies = ["lib", "other"]\n'}, {"lib==1.0", "lib", "other"}),
        (PINS | {"pyproject.toml": PROJECT + 'dependencies = ["other"]\n'}, {"other"}),
        (PINS | {"environment.yml": "dependencies: [python=3.12, pip]\n"}, {"lib==1.0"}),
        (PINS | {"env.yaml": "learning_rate: 1\n", "environment-dev.yml": "dependencies: [tool]\n"}, {"lib==1.0"}),
        (
            {"conda.yaml": "dependencies: [pip: [lib]]\n", "conda-extras.yaml": "dependencies: [pip: [other]]\n"},
            {"lib"},
        ),
        ({"PYPROJECT.TOML": PROJECT + 'dependencies = ["other"]\n'}, {"other"}),
        ({"Requirements.TXT": "lib\n"}, {"lib"}),
    ],
    ids=["bare", "linter", "dynamic", "looser", "unrelated", "python", "side jobs", "extras", "upper", "mixed case"],
)
def test_a_folder_gives_what_its_own_installation_would(site, files, pip):
    assert set(imported(site, saved(site, files))[0].spec.pip.wanted) == pip


@pytest.mark.slow
def test_both_files_of_a_folder_stay_sources_of_truth(site):
    text = PROJECT + 'requires-python = "<3.12"\ndependencies = ["lib"]\noptional-dependencies = {more = ["other"]}\n'
    folder = saved(site, PINS | {"pyproject.toml": text})
    assert site.json("import", folder, "--extra", "more")["cells"] == ["app:py3.11-cpu"]
    assert site.locked("pypi") == {"lib": "1.0", "other": "1.0"}
    saved(site, {"requirements.txt": "lib==2.0\n"})
    site.envkiln("lock", "--check", status=1)


def test_a_damaged_lock_is_not_passed_over_for_a_looser_file(site):
    folder = saved(site, PINS | {"uv.lock": "version = [\n"})
    assert "uv.lock" in site.envkiln("import", folder, "--offline", status=2).stderr


UV_LOCK = """\
version = 1
requires-python = ">=3.11"
[[package]]
name = "app"
version = "1"
source = { virtual = "." }
dependencies = [{ name = "lib" }]
[package.metadata]
requires-dist = [{ name = "lib" }]
[[package]]
name = "lib"
version = "1.0"
source = { registry = "INDEX" }
"""


def test_a_lock_that_its_project_has_outgrown_is_stale_until_its_tool_runs(site, repository):
    lock = UV_LOCK.replace("INDEX", f"{repository.url}/simple")
    site.envkiln(
        "import", folder := saved(site, {"uv.lock": lock, "pyproject.toml": PROJECT + 'dependencies = ["lib"]'})
    )
    saved(site, {"pyproject.toml": PROJECT + 'dependencies = ["lib", "other"]'})
    assert "asks for other, so run `uv lock`" in site.envkiln("lock", "--check", status=1).stdout
    for command in (["build"], ["import", folder, "--offline", "--name", "again"]):
        assert "hint: run `uv lock`" in site.envkiln(*command, status=2).stderr
    site.envkiln("import", folder, "--offline", "--name", "lesser", "--without", "other")
    lock = lock.replace('{ name = "lib" }', '{ name = "lib" }, { name = "other" }')
    saved(site, {"uv.lock": lock + lock[lock.rindex("[[package]]") :].replace("lib", "other")})
    site.envkiln("lock", "app")
    assert site.locked("pypi") == {"lib": "1.0", "other": "1.0"}


CONDA_FILE = "http://channel.invalid/own/linux-64/tool-1.0-0.conda"
LOCKS = {
    "uv.lock": (UV_LOCK.replace("INDEX", "http://i.invalid"), "pyproject.toml", PROJECT + 'dependencies = ["lib"]'),
    "poetry.lock": (
        '[[package]]\nname = "lib"\nversion = "1.0"\ngroups = ["main"]\nfiles = []\n'
        '[metadata]\nlock-version = "2.1"\npython-versions = "*"\n',
        "pyproject.toml",
        '[tool.poetry.dependencies]\nlib = "^1"\n',
    ),
    "pixi.lock": (
        f"version: 6\nenvironments:\n  default:\n    packages: {{linux-64: [conda: '{CONDA_FILE}']}}\n"
        f"packages:\n- conda: {CONDA_FILE}\n  purls: [pkg:pypi/helper]\n",
        "pixi.toml",
        '[workspace]\nchannels = []\n[dependencies]\ntool = "1.*"\n[pypi-dependencies]\nhelper = "*"\n',
    ),
    "conda-lock.yml": (
        "version: 1\nmetadata: {sources: [environment.yml]}\npackage:\n"
        f"- {{name: tool, version: '1.0', manager: conda, platform: linux-64, url: '{CONDA_FILE}'}}\n",
        "environment.yml",
        "dependencies:\n  - tool=1\n",
    ),
    "requirements.txt": ("#    pip-compile requirements.in\nlib==1.0\n", "requirements.in", "lib\nsetuptools\n"),
}


@pytest.mark.parametrize(
    ("lock", "old", "new", "said"),
    [
        ("uv.lock", '"lib"', '"lib>=2"', "asks for lib>=2 where the lock has 1.0"),
        ("uv.lock", '"lib"', '"lib[fast]"', "asks for lib[fast]"),
        ("uv.lock", '"lib"', '"lib @ git+http://git.invalid/lib@v2"', "asks for lib@v2"),
        ("uv.lock", '"lib"', "", "no longer asks for lib"),
        ("uv.lock", '"lib"]', '"lib"]\n[tool.uv]\nconstraint-dependencies = ["lib>1"]', "lib>1 where"),
        ("uv.lock", '"lib"]', '"lib>=2"]\n[tool.uv]\noverride-dependencies = ["lib==1.0"]', None),
        ("uv.lock", '"lib"]', '"lib", "win; os_name == \'nt\'"]\n[dependency-groups]\ndev = ["new"]', None),
        ("poetry.lock", '"^1"', '"^1"\nother = "*"', "asks for other, so run `poetry lock`"),
        ("poetry.lock", '"^1"', '"^1 || ^3"', None),
        ("poetry.lock", '"^1"', '"^1"\n[tool.uv]\nconstraint-dependencies = ["lib>1"]', None),
        ("uv.lock", '"lib"]', '"lib"]\n[tool.pixi]\ndependencies.tool = "*"\npypi-dependencies.more = "*"', None),
        ("pixi.lock", '"1.*"', '">=2"', "asks for tool>=2 where the lock has 1.0, so run `pixi lock`"),
        ("pixi.lock", "helper", "other", "asks for other"),
        ("conda-lock.yml", "tool=1", "tool=1\n  - more", "asks for more, so run `conda-lock`"),
        ("conda-lock.yml", "tool=1", "tool=1\n  - more  # [osx]", None),
        ("requirements.txt", "lib", "lib\nother", "asks for other, so run `pip-compile`"),
    ],
)
def test_each_kind_of_lock_is_compared_with_what_it_was_made_from(workspace, lock, old, new, said):
    locked, name, text = LOCKS[lock]
    workspace.write("matrix.yaml", f"environments: {{new: {{from: {lock}, python: 3.12}}}}")
    workspace.write(lock, locked)

    def found(text):
        workspace.write(name, text)
        return outdated(workspace.project.cell("new").translations[0].file, "3.12")

    assert found(text) is None
    changed = found(text.replace(old, new))
    assert said in str(changed) if said else changed is None


@pytest.mark.parametrize(
    ("text", "conda", "pip"),
    [
        ("# First: conda create --name x python=3.12\nlib==1.0\nother\n", set(), {"lib", "other"}),
        (
            "# $ conda create --name <env> --file <this file>\ntool=1.0=0\nlib=1.0=pypi_0\n",
            {"tool"},
            {"lib"},
        ),
        ("tool=1.0=0\n", {"tool"}, set()),
    ],
    ids=["pip's", "conda's", "conda's with no comment"],
)
def test_a_text_files_lines_decide_whose_list_it_is(site, repository, text, conda, pip):
    repository.conda("tool"), repository.conda_python("other")
    site.envkiln("import", saved(site, {"requirements.txt": text}))
    assert (site.locked("conda").keys() - {"python", "pip"}, site.locked("pypi").keys()) == (conda, pip)


@pytest.mark.parametrize("line", ["-e ./pkg ; sys_platform == 'linux'", '--editable "./pkg" ; sys_platform == "linux"'])
def test_an_editable_folder_may_have_a_marker(site, line):
    text = f"{line}\n-e ./absent ; sys_platform == 'win32'\n"
    cell, _ = imported(site, saved(site, {"requirements.txt": text, "pkg/pyproject.toml": PROJECT}))
    assert [(one.place, one.marker) for one in cell.spec.pip.direct] == [("./pkg", 'sys_platform == "linux"')]
    assert not cell.translations[0].missing


@pytest.mark.parametrize(
    ("lines", "cuda"),
    [
        ("pytorch-cuda>=11.7", "12.8"),
        ("pytorch-cuda>=11.7, pytorch=2.1", "12.1"),
        ("'pytorch-cuda>=11.7,<12'", "11.8"),
        ("cudatoolkit>=11.3", "11.8"),
        ("pytorch-cuda=11.7", "11.7"),
    ],
)
def test_a_range_of_cudas_is_not_read_as_its_lowest(site, lines, cuda):
    assert imported(site, saved(site, {"environment.yml": f"dependencies: [{lines}]\n"}))[0].cuda == cuda


def chain(length, times):
    files = {f"{number}.txt": f"-r {number + 1}.txt\n" * times for number in range(length)}
    return files | {f"{length}.txt": "lib\n", "requirements.txt": "-r 0.txt\n"}


def test_a_file_is_read_once_however_many_include_it(site):
    folder = saved(site, chain(26, times=2))
    process = site.start("import", folder, "--offline", "--name", "new", under=["timeout", "30"])
    process.communicate()
    assert process.returncode == 0
    site.extend("pip: [-c ../repo/0.txt]")
    cell = site.project.cell("new")
    assert (cell.spec.pip.wanted, cell.spec.pip.constraints) == (["lib"], ["lib"])
    with pytest.raises(InputError, match="more than 1,000 includes"):
        _ = cell.in_edition(2).spec


@pytest.mark.parametrize(
    ("files", "said"),
    [
        (lambda: chain(1500, times=1), "more than 100 deep"),
        (lambda: {"requirements.txt": "package-name==1.0.0\n" * 2_050_000}, "over 10 MB"),
        (lambda: {"requirements.txt": "lib\n" * 2_000_000}, "over 200,000 lines"),
        (lambda: {"requirements.txt": "lib\n" * 10_001}, "over 10,000 requirements"),
        (lambda: {"requirements.txt": "lib" + " " * 5_000_000 + ">1\n"}, "over 10,000 characters"),
        (lambda: {"environment.yml": "dependencies:\n" + "- lib\n" * 100_000}, "over 20,000 lines"),
    ],
    ids=["deep", "large", "lines", "requirements", "long line", "yaml"],
)
def test_a_file_beyond_the_limits_is_refused_at_once(site, files, said):
    for name, text in files().items():
        site.write(f"../repo/{name}", text.encode())
    process = site.start("import", site.path / "repo", "--offline", under=["prlimit", f"--as={2 * 10**9}", "--cpu=10"])
    assert (said in process.communicate()[1], process.returncode) == (True, 2)
    started = time.process_time()
    with pytest.raises(InputError, match=said):
        site.project.import_file(site.path / "repo", offline=True)
    assert time.process_time() - started < 1


OLD = "  old:\n    python: 3.11\n    labels:\n"


@pytest.mark.parametrize(
    "text",
    [
        f'environments:\n{OLD}      about: "two\n lines"\n',
        f"environments:\n{OLD}      about: |+\n        kept\n\n\n",
        f"environments:\n{OLD}      about: |\n        no end of line",
        f"x-all: &all\n environments:\n{OLD}      about: merged\n<<: *all\n",
        f"x-all: &all\n{OLD}      about: aliased\nenvironments: *all\n",
        f"x-all: &all\n{OLD}      about: inner\nenvironments:\n  <<: *all\n",
    ],
    ids=["quoted", "kept lines", "unended", "merged", "aliased", "merged inside"],
)
def test_the_other_cells_of_any_matrix_stay_as_they_were(site, text):
    site.write("matrix.yaml", text.encode())
    before = site.project.cell("old").record(with_settings=True)
    cell, _ = imported(site, saved(site, PINS))
    assert (site.project.cell("old").record(with_settings=True), cell.spec.pip.wanted) == (before, ["lib==1.0"])


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("x-all: &all {new: {python: 3.11}}\nenvironments:\n  <<: *all\n", "already has an environment named 'new'"),
        ("{defaults: {python: 3.11}}\n", "add this under `environments` yourself"),
    ],
)
def test_a_matrix_that_would_change_otherwise_is_left_alone(site, text, said):
    site.write("matrix.yaml", text)
    assert said in site.envkiln("import", saved(site, PINS), "--offline", "--name", "new", status=2).stderr
    assert site.matrix.read_text() == text


@pytest.mark.parametrize(("old", "new"), [(None, "/build/\n"), ("*.pyc", "*.pyc\n/build/\n"), ("build/\n", "build/\n")])
def test_import_keeps_what_envkiln_builds_out_of_git(site, old, new):
    if old:
        (site.path / ".gitignore").write_text(old)
    imported(site, saved(site, PINS))
    assert (site.path / ".gitignore").read_text() == new


@pytest.mark.parametrize(
    ("files", "unused"),
    [
        (
            {
                "pyproject.toml": PROJECT
                + """
                description = "Harmless."
                dependencies = ["lib"]
                dependancies = ["other"]
                [tool.black]
                line-length = 100
                [tool.hatch.envs.default]
                dependencies = ["other"]
                [tool.poetry.dependencies]
                other = "*"
                [tool.uv]
                cache-dir = "x"
                extra-index-url = ["http://i.invalid"]
                """,
                "uv.toml": '[[index]]\nurl = "http://j.invalid"\nexclude-newer = "2024-01-01"\n',
            },
            [
                *("project.dependancies", "tool.hatch.envs", "tool.poetry.dependencies.other"),
                *("tool.uv.extra-index-url", "index.exclude-newer"),
            ],
        ),
        (
            {
                "pixi.toml": """
                [workspace]
                channels = [{channel = "conda-forge", exclude-newer = "7d"}]
                [dependencies]
                tool = "*"
                [target.osx-arm64.dependencies]
                other = "*"
                [tasks]
                go = "python go.py"
                """
            },
            ["workspace.channels.exclude-newer"],
        ),
        ({"environment.yml": "dependencies: [tool]\npip: [other]\n"}, ["pip"]),
        ({"requirements.txt": "--prefer-binary\nlib\n"}, ["--prefer-binary"]),
    ],
    ids=["pyproject", "pixi", "conda", "pip"],
)
def test_whatever_a_reader_did_not_use_gets_a_note(site, files, unused):
    _, notes = imported(site, saved(site, files))
    named = [note.split()[1].strip("`") for note in notes if " is not used" in note]
    assert named == unused, json.dumps(notes, indent=1)
