"""`import` of a repository takes its date and its Python, and installs the project itself."""

import subprocess
from datetime import UTC, datetime

import pytest
import yaml

from envkiln.base.errors import Origin
from envkiln.lock.importing.dating import project_date
from envkiln.lock.importing.importer import _parsed
from envkiln.spec.imported.guess import Surroundings, guess_python
from envkiln.spec.language.document import Text
from envkiln.spec.language.model import From
from support.packages import commit, git
from support.stacks import dated_conda, with_dates

TODAY = str(datetime.now(UTC).date())
PROJECT = """\
[build-system]
requires = []
[project]
name = "tool"
version = "1.0"
dependencies = ["lib", "other"]
"""


@pytest.fixture
def site(made_up, repository):
    made_up.write("matrix.yaml", "defaults: {base: 'oci:../base', conda_cli: false, bytecode: false}\nenvironments:\n")
    for version in ("1.0", "2.0"):
        repository.wheel("lib", version)
    repository.wheel("other")
    with_dates(repository, {"lib-1.0": "2023-12-05", "lib-2.0": "2024-03-01"})
    return made_up


def committed(folder, files, day):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GIT_AUTHOR_DATE", f"{day}T12:00:00Z")
        commit(folder, files)


def written(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def imported(site, *options):
    """Return the new environment's keys, and the notes."""
    notes = site.json("import", "repo", "--name", "new", *options)["notes"]
    return yaml.load(site.matrix.read_text(), yaml.BaseLoader)["environments"]["new"], "\n".join(notes)


def parsed(path):
    return _parsed(From(file=Text(path.name, Origin(path))))


def test_the_date_is_that_of_the_files_last_commit_and_chooses_the_python(site):
    committed(site.path / "repo", {"requirements.txt": "-r more.txt", "more.txt": "other"}, "2022-01-01")
    committed(site.path / "repo", {"more.txt": "lib"}, "2024-01-10")
    committed(site.path / "repo", {"train.py": ""}, TODAY)
    keys, notes = imported(site)
    assert (keys["as_of"], keys["python"]) == ("2024-01-10", "3.11")
    assert "the last commit that changed this file" in notes and "remove the line" in notes


@pytest.mark.parametrize(
    ("lines", "day", "options", "as_of"),
    [
        ("lib==1.0\nother==1.0", None, [], "2023-12-05"),
        ("lib==1.0", TODAY, [], "2023-12-05"),
        ("lib>=2", "2021-01-01", [], "2024-03-01"),
        ("lib>=2", None, [], None),
        ("lib==1.0", None, ["--offline"], None),
        ("lib==1.0", "2024-01-10", ["--as-of", "none"], "none"),
    ],
)
def test_the_pins_date_a_folder_that_git_cannot_and_no_date_is_before_them(site, lines, day, options, as_of):
    files = {"requirements.txt": lines}
    committed(site.path / "repo", files, day) if day else written(site.path / "repo", files)
    assert imported(site, *options)[0].get("as_of") == as_of


def test_a_conda_pin_dates_a_file_too(site, repository):
    dated_conda(repository, "native", "1.0", "2024-02-02")
    written(site.path / "repo", {"environment.yml": "dependencies: [python=3.12, native=1.0, {pip: [lib==1.0]}]"})
    assert imported(site)[0]["as_of"] == "2024-02-02"


def test_a_file_that_is_kept_up_has_no_date_whatever_it_pins(site):
    committed(site.path / "repo", {"requirements.txt": "lib"}, "2022-01-01")
    committed(site.path / "repo", {"requirements.txt": "lib==1.0"}, TODAY)
    assert "as_of" not in imported(site)[0]


def test_shallow_clones_edits_untracked_files_and_a_host_without_git(tmp_path, monkeypatch):
    committed(tmp_path / "whole", {"requirements.txt": "lib"}, "2022-01-01")
    committed(tmp_path / "whole", {"train.py": ""}, "2023-05-05")
    git(tmp_path, "clone", "--depth=1", f"file://{tmp_path}/whole", "shallow")
    found = project_date(parsed(tmp_path / "shallow/requirements.txt"), [])
    assert str(found.day) == "2023-05-05" and "shallow" in found.reason
    written(tmp_path / "whole", {"requirements.txt": "lib\nother", "theirs/requirements.txt": "lib"})
    found = project_date(parsed(tmp_path / "whole/requirements.txt"), [])
    assert str(found.day) == "2022-01-01" and "ignoring your uncommitted edits" in found.reason
    assert not project_date(parsed(tmp_path / "whole/theirs/requirements.txt"), [])
    monkeypatch.setenv("PATH", str(tmp_path))
    assert not project_date(parsed(tmp_path / "whole/requirements.txt"), [])


def test_no_program_that_a_repositorys_settings_name_is_run(tmp_path):
    repo, mark = tmp_path / "repo", tmp_path / "ran"
    committed(repo, {"requirements.txt": "lib", ".gitattributes": "* filter=x diff=x"}, "2022-01-01")
    for key in ("core.fsmonitor", "core.pager", "filter.x.clean", "filter.x.smudge", "diff.x.textconv"):
        git(repo, "config", key, f"touch {mark}; cat")
    written(repo, {"requirements.txt": "lab"})
    assert str(project_date(parsed(repo / "requirements.txt"), []).day) == "2022-01-01" and not mark.exists()
    subprocess.run(["git", "status"], cwd=repo, capture_output=True, stdin=subprocess.DEVNULL)
    assert mark.exists()


@pytest.mark.parametrize(
    ("name", "text", "python"),
    [
        (".python-version", "\ufeff3.10.12\r\n", "3.10"),
        (".python-version", "# It was 3.8.\n2.7.18\n3.11\n3.9\n", "3.11"),
        (".python-version", "3.9.1/envs/mine", "3.9"),
        (".python-version", "cpython@3.13t", "3.13"),
        (".python-version", "cpython-3.10.3-linux-x86_64-gnu", "3.10"),
        (".python-version", "miniconda3-3.9-4.12.0", "3.9"),
        (".python-version", "mine-3.11.2", "3.11"),
        (".python-version", ">=3.9,<3.12", "3.11"),
        (".python-version", "miniforge3-23.10.0-0\nminiconda3-3.10.1\nsystem", "3.12"),
        (".tool-versions", "ruby 3.9.0\npython 3.10.4", "3.10"),
        ("runtime.txt", "python-3.9.16", "3.9"),
        ("README.md", "```\n$ conda create -n py3.8 python=3.10 -y\n```", "3.10"),
        ("readme.rst", '  mamba create --name x \\\n    ipython=3.8 "python==3.9.7"', "3.9"),
        ("INSTALL.md", "Run `uv venv --python 3.11`.", "3.11"),
        ("docs/install.md", "python3.10 -m venv .venv", "3.10"),
        ("README.md", "conda create -n x python>=3.8\nWe dropped python=3.7.", "3.12"),
    ],
)
def test_the_python_that_a_project_names_beside_its_packages(tmp_path, name, text, python):
    written(tmp_path, {"requirements.txt": "lib", name: text})
    assert guess_python(parsed(tmp_path / "requirements.txt"), Surroundings([tmp_path])).value == python


@pytest.mark.parametrize(
    ("files", "options", "python"),
    [
        ({"requirements/base.txt": "lib"}, [], "3.11"),
        ({"requirements.txt": "lib", ".python-version": "3.10"}, [], "3.10"),
        ({"environment.yml": "dependencies: [python>=3.12, lib]"}, [], "3.12"),
        ({"requirements.txt": "lib", ".python-version": "3.10"}, ["--python", "3.9"], "3.9"),
    ],
)
def test_the_option_then_the_file_then_a_version_file_win_over_the_readme(site, files, options, python):
    written(site.path / "repo", {"README.md": "conda create -n x python=3.11", **files})
    assert imported(site, "--offline", *options)[0]["python"] == python


def test_the_project_is_installed_and_brings_back_nothing_that_was_left_out(site):
    written(site.path / "repo", {"pyproject.toml": PROJECT, "tool.py": ""})
    keys, notes = imported(site, "--without", "other")
    assert keys["pip"] == ["../repo"] and "installs the project itself" in notes
    assert (site.locked("sources"), set(site.locked("pypi"))) == ({"tool": "1.0"}, {"lib"})
    site.envkiln("lock", "--check")


def test_what_only_the_project_asks_for_is_of_its_date_too(site):
    committed(site.path / "repo", {"environment.yml": "dependencies: [{pip: [other]}]", "tool.py": ""}, "2024-01-10")
    written(site.path / "repo", {"pyproject.toml": PROJECT})
    assert imported(site)[0]["pip"] == ["../repo"] and site.locked("pypi")["lib"] == "1.0"


@pytest.mark.parametrize(
    ("files", "why"),
    [
        ({"pyproject.toml": PROJECT + "[tool.uv]\npackage = false", "tool.py": ""}, "tool.uv.package = false"),
        ({"pyproject.toml": PROJECT.split("[]\n")[1], "train.py": ""}, "no build system"),
        ({"pyproject.toml": PROJECT}, "has no code"),
        ({"pyproject.toml": PROJECT.replace("[]", "['gone']"), "tool.py": ""}, "can't get the tools"),
    ],
)
def test_a_project_that_is_not_installed_gets_a_note(site, files, why):
    written(site.path / "repo", files)
    keys, notes = imported(site)
    assert "pip" not in keys and why in notes and set(site.locked("pypi")) == {"lib", "other"}


SETUP = "from setuptools import setup\nsetup(name='tool', version='1.0', py_modules=['tool'], {})"
COMMAND = "entry_points={'console_scripts': ['tool = tool:main']}, install_requires=['six']"


@pytest.mark.slow
@pytest.mark.parametrize("more", [{}, {"requirements.txt": "psycopg2"}])
def test_a_real_project_has_its_command_and_the_debian_packages_that_its_builds_need(workspace, more):
    workspace.write("matrix.yaml", "defaults: {conda_cli: false, bytecode: false}\nenvironments:\n")
    files = {"setup.py": SETUP.format(COMMAND), "tool.py": "import six\ndef main(): print('it runs')", **more}
    written(workspace.path / "repo", files)
    assert imported(workspace)[0].get("apt") == (["libpq-dev"] if more else None)
    workspace.envkiln("build", "--frozen")
    assert workspace.shell("new", "tool") == "it runs"


@pytest.mark.slow
def test_a_real_project_whose_wheel_cannot_be_built_is_left_out(workspace):
    workspace.write("matrix.yaml", "defaults: {conda_cli: false}\nenvironments:\n")
    project = PROJECT.replace("[]", "['setuptools']").replace('"lib", "other"', '"six"')
    written(workspace.path / "repo", {"pyproject.toml": project, "models/a.py": "", "data/b.py": ""})
    keys, notes = imported(workspace)
    assert "pip" not in keys and "its build fails: error: Multiple top-level packages" in notes
