"""Every form of pip's requirements is pinned by a commit or a hash."""

import hashlib

import pytest

from support.made_up import files_of
from support.packages import commit, git
from support.stacks import dated_conda, lock_of, with_dates

SITE = "opt/conda/lib/python3.12/site-packages"


def project(name, *requires):
    lines = ["[build-system]", "requires = []", "[project]", f"name = {name!r}", "version = '2.0'"]
    return "\n".join([*lines, f"dependencies = {[*requires]}", "optional-dependencies = {more = ['extra']}"])


@pytest.fixture
def elsewhere(made_up, repository):
    """A server that is no index of the cell."""
    repository.wheel("six")
    repository.wheel("extra")
    return repository.part("elsewhere")


@pytest.mark.parametrize("line", ["{url}", "tool @ {url}", "{url}#sha256={sha256}", "./{file}", "tool @ file://{path}"])
def test_a_wheel_by_address_or_path_wins_over_the_index(made_up, repository, elsewhere, line):
    repository.wheel("tool", "9.0")
    path = elsewhere.wheel("tool", "1.0+cu124", requires=["six"])
    made_up.write(path.name, path.read_bytes())
    sha256, url = hashlib.sha256(path.read_bytes()).hexdigest(), f"{elsewhere.url}/simple/tool/{path.name}"
    made_up.write("list.txt", line.format(url=url, sha256=sha256, file=path.name, path=path))
    made_up.extend("pip: [-r list.txt]")
    made_up.envkiln("lock")
    assert made_up.locked("pypi") == {"six": "1.0", "tool": "1.0+cu124"}
    assert "127.0.0.1" not in (text := made_up.lock_file.read_text()) and str(made_up.path.parent) not in text
    made_up.envkiln("build", "--frozen", env={"ENVKILN_CACHE": str(made_up.path / "empty")})
    assert "1.0+cu124" in files_of(made_up)[f"{SITE}/tool.py"]
    made_up.envkiln("render")
    assert f"--hash=sha256:{sha256}" in next(made_up.path.glob("dockerfiles/**/requirements.txt")).read_text()


def test_a_wrong_hash_is_refused_and_a_changed_local_wheel_outdates_the_lock(made_up, elsewhere):
    path = elsewhere.wheel("tool")
    made_up.extend(f"pip: ['file://{path}#sha256={'0' * 64}']")
    assert "the requirement gives another" in made_up.envkiln("lock", status=2).stderr
    made_up.edit(f"#sha256={'0' * 64}", "")
    made_up.envkiln("lock")
    elsewhere.wheel("tool", requires=["six"])
    assert made_up.json("lock")[0]["reasons"] == [f"the file {path.name} changed"]
    assert "six" in made_up.locked("pypi")


def test_git_is_pinned_by_its_commit_until_it_is_updated(with_shell, elsewhere, tmp_path):
    first = commit(tmp_path / "repo", {"python/pyproject.toml": project("tool", "six")})
    git(tmp_path / "repo", "branch", "stable")
    line = f"tool[more] @ git+file://{tmp_path}/repo@stable#subdirectory=python ; sys_platform == 'linux'"
    with_shell.write("list.txt", f"{line}\ngit+file:///nowhere ; sys_platform == 'win32'")
    with_shell.extend("pip: [-r list.txt]")
    with_shell.envkiln("lock")
    assert (lock_of(with_shell)["sources"][0]["commit"], set(with_shell.locked("pypi"))) == (first, {"six", "extra"})
    git(tmp_path / "repo", "checkout", "stable")
    second = commit(tmp_path / "repo", {"python/pyproject.toml": project("tool")})
    with_shell.edit("list.txt]", "list.txt, extra]")
    with_shell.envkiln("lock")
    assert lock_of(with_shell)["sources"][0]["commit"] == first
    with_shell.envkiln("lock", "--update", "tool")
    assert (lock_of(with_shell)["sources"][0]["commit"], set(with_shell.locked("pypi"))) == (second, {"extra"})


def test_a_folders_requirements_outdate_the_lock_and_its_code_does_not(made_up, elsewhere):
    made_up.write("tool/pyproject.toml", project("tool"))
    made_up.extend("pip: [-e ./tool]")
    made_up.envkiln("lock")
    made_up.write("tool/tool.py", "")
    made_up.envkiln("lock", "--check")
    made_up.write("tool/pyproject.toml", project("tool", "six"))
    assert made_up.json("lock")[0]["reasons"] == ["what tool declares changed"]
    assert made_up.locked("pypi") == {"six": "1.0"}


def test_an_address_in_a_packages_metadata_is_not_followed_until_the_spec_names_it(made_up, repository, elsewhere):
    url = f"{elsewhere.url}/simple/tool/{elsewhere.wheel('tool').name}"
    repository.wheel("app", requires=[f"tool @ {url}"])
    made_up.extend("pip: [app]")
    assert "add that `tool @ ADDRESS` line" in made_up.envkiln("lock", status=2).stderr
    assert not [path for path in repository.requests if "elsewhere" in path]
    made_up.edit("[app]", f"[app, 'tool @ {url}']")
    made_up.envkiln("lock")


@pytest.mark.parametrize("is_local", [True, False])
def test_find_links_adds_to_the_index(made_up, repository, elsewhere, is_local):
    repository.wheel("tool", "1.0")
    path = elsewhere.wheel("tool", "1.0+site", requires=["six"])
    made_up.write(f"wheels/{path.name}", path.read_bytes())
    made_up.extend(f"pip: [-f {'wheels' if is_local else f'{elsewhere.url}/simple/tool/'}, tool==1.0+site]")
    made_up.envkiln("lock")
    made_up.envkiln("build", env={"ENVKILN_CACHE": str(made_up.path / "empty")})
    assert made_up.locked("pypi") == {"six": "1.0", "tool": "1.0+site"}


def test_an_index_can_be_limited_and_no_public_namesake_stands_in_for_its_projects(made_up, repository, elsewhere):
    elsewhere.wheel("six", "0.1")
    elsewhere.wheel("acme_core", "1.0")
    for name in ("acme_core", "acme_gone"):
        repository.wheel(name, "99.0")
    made_up.extend(f"indexes: [{{url: {elsewhere.url}/simple, only: [acme-*]}}]\npip: [six, acme-core]")
    made_up.envkiln("lock")
    assert made_up.locked("pypi") == {"acme-core": "1.0", "six": "1.0"}
    made_up.edit("acme-core", "acme-gone")
    assert "acme-gone was not found" in made_up.envkiln("lock", status=2).stderr


def test_overrides_and_exclusions_mend_wrong_metadata(made_up, repository, elsewhere):
    repository.wheel("app", requires=["six<1", "not-on-the-index"])
    made_up.extend("pip: [app]\npip_exclude: [Not_On_The_Index]")
    made_up.envkiln("lock", status=2)
    made_up.extend("pip_overrides: [six>=1]")
    made_up.envkiln("lock")
    assert made_up.locked("pypi") == {"app": "1.0", "six": "1.0"}


def test_a_date_holds_for_conda_and_pip_and_for_what_was_pinned(made_up, repository):
    for version, day in (("1.0", "2023-06-30"), ("2.0", "2023-07-02")):
        repository.wheel("six", version)
        dated_conda(repository, "git", version, day)
    with_dates(repository, {"six-1.0": "2023-06-30", "six-2.0": "2023-07-01"})
    made_up.extend("conda: [git]\npip: [six]")
    made_up.envkiln("lock")
    made_up.extend("exclude_newer: 2023-06-30")
    assert "six is 1.0, not 2.0: that version is newer than 2023-06-30" in made_up.envkiln("lock").stdout
    assert (made_up.locked("conda")["git"], made_up.locked("pypi")) == ("1.0", {"six": "1.0"})


def test_a_date_that_an_index_cant_tell_is_said_to_be_unchecked(made_up, elsewhere):
    made_up.extend("pip: [six]\nexclude_newer: 2023-06-30")
    assert "was not checked for packages whose index has no upload dates: six" in made_up.envkiln("lock").stdout


def test_why_shows_the_way_from_the_users_line_and_the_limits(made_up, repository, elsewhere):
    repository.wheel("six", "2.0")
    repository.wheel("client", requires=["six<2"])
    repository.wheel("app", requires=["client"])
    made_up.extend("pip: [app]")
    made_up.envkiln("lock")
    (six,) = made_up.json("why", "fake", "Six")
    assert six["chain"] == ["`pip: app` at environments/matrix.yaml:7:11", "app", "client", "six"]
    assert six["needed_by"] == ["client 1.0 (six<2)"]
    assert "did you mean 'client'?" in made_up.envkiln("why", "fake", "clint", status=2).stderr


def test_an_override_keeps_extras_and_the_users_own_pin_unless_that_is_against_it(made_up, repository, elsewhere):
    for version in ("1.0", "2.0", "3.0"):
        repository.wheel("tool", version, requires=['extra; extra == "more"\nProvides-Extra: more'])
    repository.wheel("app", requires=["tool[more]<2"])
    made_up.extend("pip: [app, tool==2.0]\npip_overrides: [tool>=2]")
    made_up.envkiln("lock")
    assert made_up.locked("pypi") == {"app": "1.0", "extra": "1.0", "tool": "2.0"}
    made_up.edit("tool>=2", "tool>=3")
    assert "replaces tool==2.0" in made_up.envkiln("lock").stdout
    assert made_up.locked("pypi")["tool"] == "3.0"


def test_a_wheel_for_another_python_is_refused(made_up, elsewhere):
    made_up.extend(f"pip: ['file://{elsewhere.wheel('tool', tag='cp310-cp310-linux_x86_64')}']")
    assert "which is not compatible with Python 3.12" in made_up.envkiln("lock", status=2).stderr


def test_a_folder_is_known_by_where_it_is_and_gets_the_extras_of_all_its_lines(made_up, elsewhere):
    for name, lines in (("one", "-e .\n-e .[more]"), ("two", "-e .#subdirectory=./")):
        made_up.write(f"{name}/pyproject.toml", project(name))
        made_up.write(f"{name}/PKG-INFO", f"Metadata-Version: 2.2\nName: {name}\nVersion: 0.1\nRequires-Dist: gone")
        made_up.write(f"{name}/list.txt", lines)
    made_up.extend("pip: [-r one/list.txt, -r two/list.txt]")
    made_up.envkiln("lock")
    assert [source["name"] for source in lock_of(made_up)["sources"]] == ["one", "two"]
    assert made_up.locked("pypi") == {"extra": "1.0"}


def test_a_list_that_a_folder_names_outdates_the_lock(made_up, elsewhere):
    made_up.write("tool/pyproject.toml", project("tool") + '\n[tool.x]\nfile = "deps/all.txt"')
    made_up.write("tool/deps/all.txt", "-r core.txt")
    made_up.write("tool/deps/core.txt", "")
    made_up.extend("pip: [./tool]")
    made_up.envkiln("lock")
    made_up.write("tool/deps/core.txt", "six")
    assert made_up.json("lock")[0]["reasons"] == ["what tool declares changed"]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("version =", "requires-python = 3.10\nversion =", "project.requires-python is invalid"),
        ("dependencies = []", "dependencies = [{six = '*'}]", "project.dependencies.0 is invalid"),
        ("requires = []", "requires = ['six @ http://127.0.0.1:9/six.whl']", "requires six by an address"),
    ],
)
def test_a_folders_pyproject_that_cant_be_followed_is_refused(made_up, elsewhere, old, new, cause):
    made_up.write("tool/pyproject.toml", project("tool").replace(old, new))
    made_up.extend("pip: [./tool]")
    assert cause in made_up.envkiln("lock", status=2).stderr


def test_every_option_on_a_line_counts(made_up, repository, elsewhere):
    elsewhere.wheel("six", "0.1")
    made_up.extend(f"pip: [--trusted-host localhost --extra-index-url {elsewhere.url}/simple --pre, six]")
    made_up.envkiln("lock")
    assert made_up.locked("pypi") == {"six": "0.1"}
    made_up.edit("--pre, six", "--pre six")
    assert "--pre takes no value, but is followed by 'six'" in made_up.envkiln("lock", status=2).stderr


def test_a_prerelease_leaves_with_the_option_that_allowed_it(made_up, repository, elsewhere):
    repository.wheel("six", "2.0rc1")
    made_up.extend("pip: [--pre, six, '--no-binary :all:', --only-binary six]")
    made_up.envkiln("lock")
    assert made_up.locked("pypi") == {"six": "2.0rc1"}
    made_up.edit("--pre, ", "")
    made_up.envkiln("lock")
    assert made_up.locked("pypi") == {"six": "1.0"}
