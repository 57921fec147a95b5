"""Real uv locks a project against a made-up index, and says what it would install from that lock."""

import os
import re
import shutil
import subprocess
import sys

import pytest
import uv

from envkiln.base.platforms import AMD64, ARM64
from envkiln.spec.language.requirements import read_requirements
from support.packages import commit, repository_in
from support.toml_projects import declared_in, indexes_of, line_at, notes_of, outdated_in, pins_of, refusal_of, written

PROJECT = """
[project]
name = "model"
version = "1"
requires-python = ">=3.9"
dependencies = [
    "app[plot]",
    "forked<2; python_version < '3.11'",
    "forked>=2; python_version >= '3.11'",
    "by-url", "by-git", "by-path", "linked", "member",
]

[project.optional-dependencies]
cpu = ["engine"]
gpu = ["engine", "member[fast]"]
all = ["model[gpu]", "extra-only"]
empty = []

[dependency-groups]
dev = ["tester"]

[tool.uv]
package = true
conflicts = [[{{ extra = "cpu" }}, {{ extra = "gpu" }}]]
workspace.members = ["member"]
find-links = ["{url}/links/simple/linked/"]
index = [
    {{ url = "{url}/simple", default = true }},
    {{ name = "cpu", url = "{url}/cpu/simple", explicit = true }},
    {{ name = "gpu", url = "{url}/gpu/simple", explicit = true }},
]

[tool.uv.sources]
engine = [{{ index = "cpu", extra = "cpu" }}, {{ index = "gpu", extra = "gpu" }}]
by-url = {{ url = "{url}/other/simple/by-url/by_url-1.0-py3-none-any.whl" }}
by-git = {{ git = "{git}", branch = "main", subdirectory = "python" }}
by-path = {{ path = "by_path-1.0-py3-none-any.whl" }}
member = {{ workspace = true }}
"""
MEMBER = """
[project]
name = "member"
version = "1"
dependencies = ["wrapper; platform_machine == 'x86_64'"]
optional-dependencies.fast = ["extra-only; python_version >= '3.12'"]
"""
DIRECT = {"by-url": "file", "by-path": "file", "by-git": "git", "member": "folder"}


def run_uv(folder, *words):
    env = {name: value for name, value in os.environ.items() if not name.startswith("UV_")}
    env |= {"UV_PYTHON": sys.executable, "UV_PYTHON_DOWNLOADS": "never", "UV_NO_CACHE": "1", "XDG_CONFIG_HOME": folder}
    done = subprocess.run([uv.find_uv_bin(), *words], cwd=folder, env=env, capture_output=True, text=True)
    assert not done.returncode, done.stderr
    return done.stdout + done.stderr


@pytest.fixture(scope="module")
def locked(tmp_path_factory):
    """The project's folder, with its index running."""
    top = tmp_path_factory.mktemp("uv")
    with repository_in(top / "repository") as repository:
        needs = ["old; python_version < '3.10'", "windows; sys_platform == 'win32'", "plotter; extra == 'plot'"]
        repository.wheel("app", requires=[*needs, "forked", "unused; extra == 'other'"])
        repository.wheel("wrapper", requires=["app", "patched; python_full_version < '3.11.4'"])
        for name in ("old", "windows", "plotter", "forked", "tester", "extra_only", "cuda", "patched", "engine"):
            repository.wheel(name)
        repository.wheel("forked", "2.0")
        # One version on several indexes, as PyTorch has for Arm.
        repository.part("cpu").wheel("engine")
        repository.part("gpu").wheel("engine", requires=["cuda"])
        repository.part("links").wheel("linked")
        repository.part("other").wheel("by_url")
        commit(top / "git", {"python/pyproject.toml": '[project]\nname = "by-git"\nversion = "1"\n'})
        folder = top / "model"
        written(folder / "pyproject.toml", PROJECT.format(url=repository.url, git=(top / "git").as_uri()))
        written(folder / "member/pyproject.toml", MEMBER)
        shutil.copy(repository.part("other").wheel("by_path"), folder)
        run_uv(folder, "lock")
        yield folder


def synced(folder, python, platform, *options):
    """`uv sync` needs the Python itself, so other versions go through uv's export and its installer."""
    options = ["--frozen", "--no-default-groups", *options]
    if python:
        run_uv(
            folder, "export", *options, "--no-emit-project", "--no-hashes", "--format=pylock.toml", "-o=pylock.u.toml"
        )
        command = ["pip", "install", "-r", "pylock.u.toml", "--target=none", f"--python-version={python}"]
    else:
        command = ["sync", *options, "--no-install-project"]
    printed = run_uv(folder, *command, "--dry-run", f"--python-platform={platform.machine}-manylinux_2_28")
    return {
        name: DIRECT.get(name, version) for name, version in re.findall(r"^ \+ ([\w-]+)(?:==(\S+))?", printed, re.M)
    }


@pytest.mark.parametrize(("extras", "groups"), [([], []), (["cpu"], ["dev"]), (["gpu", "empty"], []), (["all"], [])])
@pytest.mark.parametrize(("python", "platform"), [(None, AMD64), (None, ARM64), ("3.9.1", AMD64), ("3.13.0", AMD64)])
def test_the_packages_are_those_that_uv_installs(locked, extras, groups, python, platform):
    options = [*(f"--extra={name}" for name in extras), *(f"--group={name}" for name in groups)]
    expected = synced(locked, python, platform, *options)
    assert len(expected) >= 8
    version = python or ".".join(map(str, sys.version_info[:3]))
    declared = declared_in(locked / "uv.lock", extras, groups, platform)
    assert pins_of(declared, version) == expected
    assert ("cuda" in expected) == any("/gpu/" in index.url for index in declared.indexes)
    if python:
        assert pins_of(declared_in(locked / "pylock.u.toml", platform=platform), version).keys() == expected.keys()


def test_each_package_is_pinned_to_its_files_and_its_index(locked):
    declared = declared_in(locked / "uv.lock", extras=["gpu"])
    assert (declared.name, declared.python, declared.is_lock) == ("model", ">=3.9", True)
    lines = {re.match(r"(?:-e )?([\w-]+)", line)[1]: line for line in declared.pip}
    assert re.fullmatch(r'old==1\.0 ; python_full_version < "3\.10" --hash=sha256:\w{64}', lines["old"])
    assert line_at(lines["old"].origin) == 'name = "old"'
    assert lines["-f"].endswith("/links/simple/linked/")
    assert [index[1:] for index in indexes_of(declared) if "/gpu/" in index[0]] == [("engine",)]
    direct = {one.name: one for one in read_requirements(declared.pip).direct}
    assert (len(direct["by-git"].ref), direct["by-git"].subdirectory) == (40, "python")
    assert direct["by-url"].hashes and direct["by-path"].hashes and direct["member"].is_editable
    assert notes_of(declared) == [
        "the project's own package, model, is left out unless `pip` names its folder",
        "not chosen, and so left out: the extras all, cpu, empty; the group dev",
    ]


def test_the_manifest_asks_the_same_indexes(locked):
    declared = declared_in(locked / "pyproject.toml", extras=["all"])
    assert [index[1:] for index in indexes_of(declared) if "/gpu/" in index[0]] == [("engine",)]
    assert {one.name: one.kind for one in read_requirements(declared.pip).direct} == DIRECT


@pytest.mark.parametrize(("extras", "groups"), [([], []), (["cpu"], ["dev"]), (["all"], [])])
def test_what_uv_has_just_written_is_not_out_of_date(locked, extras, groups):
    options = [*(f"--extra={name}" for name in extras), *(f"--group={name}" for name in groups)]
    run_uv(locked, "export", "--frozen", "--no-default-groups", *options, "-o=pylock.new.toml")
    for python in ("3.8", "3.9", "3.13"):
        assert outdated_in(locked / "uv.lock", python, extras, groups) == ""
        assert outdated_in(locked / "pylock.new.toml", python) == ""


def test_conflicting_extras_are_refused(locked):
    assert refusal_of(locked / "uv.lock", extras=["cpu", "gpu"]).hint == "choose one of them"


def test_an_unknown_extra_lists_the_known_ones(locked):
    assert refusal_of(locked / "uv.lock", extras=["cuda"]).hint == "choose from all, cpu, empty, gpu"


@pytest.mark.parametrize(
    ("old", "new", "cause", "hint"),
    [
        ("version = 1\n", "version = 2\n", "has format 2", "upgrade envkiln"),
        ('\nname = "old"', '\nname = "older"', "0 packages for this dependency on old", "uv lock"),
        ('\nname = "old"', '\n<<<<<<< HEAD\nname = "old"', "merge conflict", "uv lock"),
        ("conflicts =", "supported-markers = [\"sys_platform == 'darwin'\"]\nconflicts =", "not made for", "uv lock"),
    ],
)
def test_a_lock_that_cant_be_used_is_refused(locked, tmp_path, old, new, cause, hint):
    error = refusal_of(written(tmp_path / "uv.lock", (locked / "uv.lock").read_text().replace(old, new, 1)))
    assert cause in error.cause
    assert hint in error.hint


def test_a_root_with_no_project_gives_its_members_and_its_groups(repository, tmp_path):
    repository.wheel("tester")
    settings = f'[tool.uv]\nindex-url = "{repository.url}/simple"\nworkspace.members = ["member"]\n'
    written(tmp_path / "pyproject.toml", settings + '[dependency-groups]\ndev = ["tester"]')
    written(tmp_path / "member/pyproject.toml", '[project]\nname = "member"\nversion = "1"\n[tool.uv]\npackage = true')
    run_uv(tmp_path, "lock")
    expected = synced(tmp_path, None, AMD64, "--group=dev")
    assert pins_of(declared_in(tmp_path / "uv.lock", groups=["dev"]), "3.99.0") == expected
    assert len(expected) == 2


def test_a_scripts_lock_gives_its_requirements(repository, tmp_path):
    repository.wheel("app", requires=["plotter; extra == 'plot'"])
    repository.wheel("plotter")
    written(tmp_path / "train.py", '# /// script\n# dependencies = ["app[plot]"]\n# ///\n')
    run_uv(tmp_path, "lock", "--script=train.py", f"--default-index={repository.url}/simple")
    assert pins_of(declared_in(tmp_path / "train.py.lock"), "3.99.0") == {"app": "1.0", "plotter": "1.0"}
