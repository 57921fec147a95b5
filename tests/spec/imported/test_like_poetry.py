"""Real Poetry locks a project against a made-up index, and says what it would install from that lock."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest
from packaging.requirements import Requirement

from envkiln.spec.language.requirements import read_requirements
from support.packages import commit, repository_in
from support.toml_projects import declared_in, indexes_of, outdated_in, pins_of, written

pytestmark = [pytest.mark.slow, pytest.mark.needs("poetry")]

PROJECT = """
[tool.poetry]
name = "model"
version = "1"
description = ""
authors = []
source = [
    {{ name = "main", url = "{url}/simple" }},
    {{ name = "gpu", url = "{url}/gpu/simple", priority = "explicit" }},
]

[tool.poetry.dependencies]
python = "^3.9"
app = {{ version = "^1", extras = ["plot"] }}
forked = [{{ version = "<2", python = "<3.13" }}, {{ version = "^2", python = ">=3.13" }}]
engine = {{ version = "*", source = "gpu", optional = true }}
mac = {{ version = "*", platform = "darwin" }}
by-url = {{ url = "{url}/other/simple/by-url/by_url-1.0-py3-none-any.whl" }}
by-path = {{ path = "by_path-1.0-py3-none-any.whl" }}
by-git = {{ git = "{git}", branch = "main" }}
folder = {{ path = "folder", develop = true }}

[tool.poetry.extras]
gpu = ["engine"]

[tool.poetry.group.test.dependencies]
tester = "*"
"""
LOCAL = """
[tool.poetry]
name = "{}"
version = "1"
description = ""
authors = []
[build-system]
requires = ["poetry-core"]
build-backend = "poetry.core.masonry.api"
"""
DIRECT = {"by-url": "file", "by-path": "file", "by-git": "git", "folder": "folder"}
THIS_PYTHON = ".".join(map(str, sys.version_info[:3]))


def run_poetry(folder, *words):
    home = folder.parent / "home"
    env = {name: value for name, value in os.environ.items() if not name.startswith("POETRY_")}
    env |= {f"POETRY_{name}_DIR": home for name in ("CACHE", "CONFIG", "DATA")}
    env |= {"POETRY_KEYRING_ENABLED": "false", "VIRTUAL_ENV": folder.parent / "venv"}
    done = subprocess.run(["poetry", "--no-ansi", *words], cwd=folder, env=env, capture_output=True, text=True)
    assert not done.returncode, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def locked(tmp_path_factory):
    top = tmp_path_factory.mktemp("poetry")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", top / "venv"], check=True)
    with repository_in(top / "repository") as repository:
        needs = ["old; python_version < '3.10'", "windows; sys_platform == 'win32'", "plotter; extra == 'plot'"]
        repository.wheel("app", requires=[*needs, "forked", "debugger; extra == 'debug'"])
        repository.wheel("tester", requires=["old", "app[debug]"])
        for name in ("old", "windows", "plotter", "forked", "mac", "cuda", "debugger"):
            repository.wheel(name)
        repository.wheel("forked", "2.0")
        repository.part("gpu").wheel("engine", "1.0+cu128", requires=["cuda"])
        repository.part("other").wheel("by_url")
        commit(top / "git", {"pyproject.toml": LOCAL.format("by-git")})
        folder = top / "model"
        written(folder / "pyproject.toml", PROJECT.format(url=repository.url, git=(top / "git").as_uri()))
        written(folder / "folder/pyproject.toml", LOCAL.format("folder"))
        shutil.copy(repository.part("other").wheel("by_path"), folder)
        run_poetry(folder, "lock")
        yield folder


def in_the_old_format(locked):
    """Without the groups and markers that format 2.1 added."""
    text = re.sub(r"^(groups|markers) = .*\n", "", (locked / "poetry.lock").read_text(), flags=re.MULTILINE)
    return written(locked / "old.lock", re.sub(r'lock-version = ".*"', 'lock-version = "2.0"', text))


@pytest.mark.parametrize(("extras", "groups"), [([], []), (["gpu"], []), ([], ["test"])])
def test_the_packages_are_those_that_poetry_installs(locked, extras, groups):
    options = [f"--only={','.join(['main', *groups])}", *(f"--extras={name}" for name in extras)]
    printed = run_poetry(locked, "install", "--dry-run", "--no-root", *options)
    found = re.findall(r"Installing ([\w-]+) \(([^ )]+)[^)]*\)$", printed, re.MULTILINE)
    expected = {name: DIRECT.get(name, version) for name, version in found}
    new, old = (declared_in(path, extras, groups) for path in (locked / "poetry.lock", in_the_old_format(locked)))
    assert len(expected) >= 7
    assert not any(outdated_in(locked / "poetry.lock", python, extras, groups) for python in ("3.9", "3.13"))
    assert pins_of(new, THIS_PYTHON) == expected
    for python in ("3.9.0", THIS_PYTHON, "3.13.1"):
        assert pins_of(old, python) == pins_of(new, python)
    assert (pins_of(new, "3.9.0")["old"], pins_of(new, "3.13.1")["forked"]) == ("1.0", "2.0")


def test_each_package_is_pinned_to_its_files_and_its_index(locked):
    declared = declared_in(locked / "poetry.lock", extras=["gpu"])
    pip = read_requirements(declared.pip)
    direct = {one.name: one for one in pip.direct}
    assert set(pip.hashes) == set(pip.wanted)
    assert len(direct["by-git"].ref) == 40
    assert direct["by-url"].hashes and direct["by-path"].hashes and direct["folder"].is_editable
    assert [index[1:] for index in indexes_of(declared) if "/gpu/" in index[0]] == [("engine",)]


def test_a_constraint_allows_what_poetry_allows(tmp_path):
    constraints = ["^0", "^0.0", "^0.1", "^0.0.3", "^1.2", "~1", "~1.2", "~1.2.3", "~=1.2", "~=1.2.3", "1.2", "1.*"]
    constraints += [">1.2 <2", "!=1.2.*", "^1.2 || ^2", "<1.2 || >1.2", "1.2.* || ~1.3", "~1.2 || 1.2.3", "<=1.3"]
    versions = ["0.0.3", "0.0.4", "0.1", "0.2", "1", "1.2", "1.2+cpu", "1.2.3", "1.2.9", "1.3", "1.4", "2", "2.9", "3"]
    script = (
        "from poetry.core.constraints.version import Version, parse_constraint as parse;"
        f"print([[int(parse(one).allows(Version.parse(v))) for v in {versions}] for one in {constraints}])"
    )
    with open(shutil.which("poetry")) as launcher:
        its_python = launcher.readline().removeprefix("#!").split()
    expected = json.loads(subprocess.run([*its_python, "-c", script], check=True, capture_output=True).stdout)
    table = "".join(f'p{number} = "{constraint}"\n' for number, constraint in enumerate(constraints))
    lines = declared_in(written(tmp_path / "pyproject.toml", f"[tool.poetry.dependencies]\n{table}")).pip
    for line, allowed in zip(lines, expected, strict=True):
        assert [version in Requirement(line).specifier for version in versions] == allowed, line
