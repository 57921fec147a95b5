"""A project that takes its version from git is installed with that version, though its build gets no history."""

import json

import pytest

from envkiln.base.archives.entry import file
from envkiln.lock.pip.code import PythonProject
from envkiln.lock.pip.git_version import version_tool
from envkiln.store.fetch.git_history import GitHistory
from support.packages import commit, git

DYNAMIC = '[project]\nname = "{name}"\ndynamic = ["version"]\n'
PROJECTS = {
    "scm": '[build-system]\nrequires = ["setuptools", "setuptools-scm"]\n' + DYNAMIC + "[tool.setuptools_scm]\n",
    "hatched": '[build-system]\nrequires = ["hatchling", "hatch-vcs"]\nbuild-backend = "hatchling.build"\n'
    + DYNAMIC
    + '[tool.hatch.version]\nsource = "vcs"\n',
    "pdmed": '[build-system]\nrequires = ["pdm-backend"]\nbuild-backend = "pdm.backend"\n'
    + DYNAMIC
    + '[tool.pdm.version]\nsource = "scm"\n',
    "poetic": '[build-system]\nrequires = ["poetry-core", "poetry-dynamic-versioning"]\n'
    'build-backend = "poetry_dynamic_versioning.backend"\n[tool.poetry]\nname = "{name}"\nversion = "0.0.0"\n'
    'description = ""\nauthors = []\n[tool.poetry-dynamic-versioning]\nenable = true\n',
    "ingit": '[build-system]\nrequires = ["setuptools", "versioningit"]\n' + DYNAMIC + "[tool.versioningit]\n",
    "eer": '[build-system]\nrequires = ["setuptools", "versioneer"]\n[tool.versioneer]\nVCS = "git"\n'
    'versionfile_source = "eer/_version.py"\ntag_prefix = "v"\n',
}
WITH_VERSIONEER = {
    "setup.py": "import setuptools, versioneer\nsetuptools.setup(name='eer', version=versioneer.get_version())\n",
    "eer/_version.py": "# It would ask git.\n",
}


def tagged(folder, name, tag="v1.2.3"):
    files = {"pyproject.toml": PROJECTS[name].format(name=name), f"{name}/__init__.py": ""}
    commit(folder, files | (WITH_VERSIONEER if name == "eer" else {}))
    git(folder, "tag", tag)


@pytest.mark.parametrize(
    ("name", "tags", "later", "version"),
    [
        ("scm", ["v1.2.3"], 0, "1.2.3"),
        ("scm", ["1.2.3", "nightly", "other-9.0"], 2, "1.2.4.dev2+g{:.9}"),
        ("scm", ["scm-v2.0rc1", "v7.0"], 1, "2.0rc2.dev1+g{:.9}"),
        ("scm", ["release/3.1"], 0, "3.1"),
        ("scm", ["latest"], 1, "0.1.dev2+g{:.9}"),
        ("eer", ["v1.2.3"], 1, "1.2.3+1.g{:.7}"),
        ("poetic", ["v1.0.dev0"], 1, "1.0.dev0+1.g{:.7}"),
    ],
)
def test_the_version_is_the_one_that_the_projects_tool_gives(tmp_path, name, tags, later, version):
    tagged(tmp_path, name, tags[0])
    for tag in tags[1:]:
        git(tmp_path, "tag", tag)
    for number in range(later):
        commit(tmp_path, {"notes": str(number)})
    tool = version_tool(PythonProject({"pyproject.toml": file((tmp_path / "pyproject.toml").read_bytes())}))
    place = GitHistory.holding(tmp_path / "pyproject.toml").describe("HEAD", name)
    assert str(tool.version_at(place)) == version.format(git(tmp_path, "rev-parse", "HEAD"))


@pytest.mark.slow
def test_each_tool_builds_with_the_locked_version_which_a_commit_does_not_outdate(like_tiny, tmp_path):
    def versions():
        return {one["name"]: one["version"] for one in json.loads(like_tiny.lock_file.read_text())["sources"]}

    for name in PROJECTS:
        tagged(tmp_path / name, name)
    lines = [f"git+file://{tmp_path}/hatched@main", *(str(tmp_path / name) for name in PROJECTS if name != "hatched")]
    like_tiny.edit("[six]", f"[{', '.join(lines)}]")
    like_tiny.envkiln("lock")
    assert versions() == dict.fromkeys(PROJECTS, "1.2.3")
    later = commit(tmp_path / "scm", {"scm/more.py": ""})
    like_tiny.envkiln("build", "--frozen")
    script = f"from importlib.metadata import version; print(*map(version, {[*PROJECTS]}))"
    assert like_tiny.shell("tiny", f'python -c "{script}"').split() == ["1.2.3"] * len(PROJECTS)
    like_tiny.envkiln("lock", "--update", "scm")
    assert versions()["scm"] == f"1.2.4.dev1+g{later:.9}"
    git(tmp_path / "scm", "tag", "--delete", "v1.2.3")
    like_tiny.edit("pip: [", "pip: [six, ")
    like_tiny.envkiln("lock")
    assert versions()["scm"] == f"1.2.4.dev1+g{later:.9}"
