"""`envkiln ci`, and the script that calls it."""

import json
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from envkiln.judge import testing
from envkiln.sandbox.kernel.landlock import landlock_version
from envkiln.ship.ci.passes import changed_since, pass_key
from envkiln.ship.publish.names import LAYERS_TAG
from support.made_up import put_shell_base
from support.packages import commit
from support.runners import empty_runner
from support.workspace import CHECKOUT, Workspace


@pytest.fixture
def project(like_tiny, registry):
    like_tiny.env |= registry.env | {"ENVKILN_CRANE": str(registry.crane_path)}
    return like_tiny


@pytest.fixture
def toy(with_shell, bwrap, registry):
    """A made-up cell whose checks run and pass. It lacks what the audit looks for."""
    put_shell_base(with_shell, bwrap, **{"usr/bin/python3": "#!/bin/bash\n"})
    with_shell.env |= registry.env | {"ENVKILN_CRANE": str(registry.crane_path)}
    return with_shell


def build_matrix(workspace, registry, *words, status=0):
    to = ["--to", registry.address] if registry else []
    command = [sys.executable, CHECKOUT / "scripts" / "build_matrix.py", *words, *to]
    env = workspace.variables(registry.env if registry else {})
    done = subprocess.run(command, cwd=workspace.path, env=env, capture_output=True, text=True)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stderr


def states(outcome):
    return [cell["state"] for cell in outcome["cells"]]


def test_only_what_is_locked_and_has_passed_is_published_and_it_is_tested_once(project, registry):
    spec, ci = project.matrix.read_text(), ("ci", "--to", registry.address)
    project.extend("apt: [htop]")
    assert "envkiln lock" in project.envkiln(*ci, status=1).stderr
    project.write("matrix.yaml", spec + "    checks: {fails: 'false'}\n")
    assert "nothing is published: tiny:py3.12-cpu" in project.envkiln(*ci, "--junit=junit.xml", status=1).stderr
    assert ElementTree.parse(project.path / "junit.xml").getroot().get("failures") == "1"
    assert not registry.writes()

    project.write("matrix.yaml", spec)
    first = project.json(*ci)
    assert states(first) == ["passed"] and registry.digest("tiny", "py3.12-cpu") == first["cells"][0]["digest"]

    elsewhere = empty_runner(project)
    second = elsewhere.envkiln(*ci, "--version=1", "--json")
    assert states(json.loads(second.stdout)) == ["passed before"] and "not tested" not in second.stderr
    assert registry.digest("tiny", "py3.12-cpu-1") == first["cells"][0]["digest"]
    assert elsewhere.json("release")["images"][0]["tested"]
    assert sum(path.stat().st_size for path in elsewhere.cache.rglob("*") if path.is_file()) < 10e6


@pytest.mark.slow
def test_an_image_that_comes_out_differently_is_tested_before_it_is_published(project, registry):
    project.extend("run: ['cat /proc/sys/kernel/random/uuid >/seed']")
    (first,) = project.json("ci", "--to", registry.address)["cells"]
    for tag in filter(LAYERS_TAG.fullmatch, registry.tags("tiny")):
        registry.crane("delete", f"{registry.address}/tiny:{tag}")
    (second,) = empty_runner(project).json("ci", "--to", registry.address)["cells"]
    assert second["state"] == "passed" and registry.digest("tiny", "py3.12-cpu") == second["digest"] != first["digest"]


@pytest.mark.slow
def test_a_published_image_is_tested_again_when_its_tests_change(project, registry):
    # A check that names a host is no part of the image, so the digest can't tell of this change.
    project.extend("checks: {own: 'true http://example.invalid'}")
    ci = ("ci", "--to", registry.address)
    (published,) = project.json(*ci)["cells"]
    assert states(project.json(*ci, "--profile=kubernetes")) == ["passed"]
    assert states(project.json(*ci, "--profile=kubernetes")) == ["passed before"]
    project.edit("true http", "false http")
    (failed,) = project.json(*ci, status=1)["cells"]
    assert (failed["state"], failed["digest"]) == ("failed", published["digest"])


@pytest.mark.slow
def test_a_cell_with_a_network_step_is_always_tested(project, registry):
    project.extend("run: [{script: 'true', network: true}]")
    assert [states(project.json("ci", "--to", registry.address)) for _ in range(2)] == [["passed"], ["passed"]]


def test_a_check_that_was_not_made_is_never_taken_for_a_pass(toy, registry):
    def ci(**env):
        (cell,) = toy.json("ci", "--to", registry.address, "--allow-audit-errors", env=env)["cells"]
        assert "not checked" in [check["status"] for check in cell["checks"]]
        return cell["state"]

    if not landlock_version():
        pytest.skip("not checked: this kernel has no Landlock")
    toy.extend("checks: {on a GPU: {script: ':', gpu: true}}")
    toy.env["CUDA_VISIBLE_DEVICES"] = ""
    toy.envkiln("lock")
    assert [ci(ENVKILN_SANDBOX="landlock") for _ in range(2)] == ["passed", "passed before"]
    assert ci(ENVKILN_SANDBOX="namespaces") == "passed"


@pytest.mark.slow
def test_another_hosts_pass_does_not_cover_this_hosts_own_image(toy, registry):
    toy.extend("run: ['cat /proc/sys/kernel/random/uuid >/seed']")
    toy.extend("checks: {own: ': http://old.invalid'}")
    toy.envkiln("build")
    toy.envkiln("test")
    toy.edit("old.invalid", "new.invalid")
    ci = ("ci", "--to", registry.address, "--allow-audit-errors")
    (theirs,) = empty_runner(toy).json(*ci)["cells"]
    (ours,) = toy.json(*ci)["cells"]
    assert registry.digest("fake", "py3.12-cpu") == ours["digest"] != theirs["digest"]
    assert ours["state"] == "passed"
    assert states(toy.json(*ci)) == ["passed before"]


def test_the_key_of_a_pass_follows_what_the_tests_read(made_up, tmp_path, monkeypatch):
    def key(*profiles):
        project = made_up.project
        return pass_key(project.cells(), project.path, project.locks, profiles)

    made_up.write("profiles/own.yaml", "files: {/data/a: ../../sample}")
    (made_up.path / "sample").write_text("1")
    made_up.envkiln("lock")
    keys = [key(), key("own", "kubernetes"), key("kubernetes", "own")]
    assert key("kubernetes", "own") == keys[-1]
    (made_up.path / "sample").write_text("2")
    keys.append(key("kubernetes", "own"))
    made_up.write("calls.yaml", "{}")
    keys.append(key())
    # Another commit of envkiln, with the same version and one more call.
    other = shutil.copytree(Path(testing.__file__).parent, tmp_path / "testing")
    monkeypatch.setattr(testing, "__file__", str(other / "__init__.py"))
    assert key() == keys[-1]
    (other / "calls" / "new.yaml").write_text("{}")
    assert len({*keys, key()}) == 6


@pytest.mark.slow
def test_without_a_registry_ci_applies_the_gate_and_the_script_does_not(toy):
    toy.write("scan.yaml", "fail_at: low")
    toy.env["ENVKILN_ADVISORIES"] = str(toy.path / "no-advisories")
    (toy.path / "no-advisories").mkdir()
    toy.envkiln("lock")
    (cell,) = toy.json("ci", "--allow-audit-errors", status=1)["cells"]
    assert "advisor" in cell["error"]
    build_matrix(toy, None)


def test_a_revision_tells_which_cells_changed(made_up):
    def changed(since="HEAD"):
        project = made_up.project
        return [cell.environment for cell in changed_since(since, project.cells(), project.path, project.images)]

    empty = commit(made_up.path, {"README": ""}, branch="main")
    made_up.matrix.write_text(
        "defaults: {base: 'oci:../base', python: 3.12, conda_cli: false, bytecode: false}\n"
        "environments:\n  plain: {env: {A: b}}\n  app: {files: {/app: ../app.py}, checks: {own: ': http://a.invalid'}}\n"
    )
    (made_up.path / "app.py").write_text("1")
    made_up.envkiln("lock")
    commit(made_up.path, {})
    assert changed(empty) == ["plain", "app"]
    assert "no cell has changed" in made_up.envkiln("ci", "--changed-since=HEAD").stderr
    for edit, expected in [
        (lambda: (made_up.path / "README").write_text("new"), []),
        (lambda: (made_up.path / "app.py").write_text("2"), ["app"]),
        (lambda: made_up.edit("A: b", "A: c"), ["plain"]),
        (lambda: made_up.edit("a.invalid", "b.invalid"), ["app"]),
        (lambda: made_up.write("profiles/own.yaml", "checks: {}"), ["plain", "app"]),
    ]:
        edit()
        assert changed() == expected
        commit(made_up.path, {})
    assert "shallow" in made_up.envkiln("ci", "--changed-since=nowhere", status=2).stderr


def test_a_typing_error_is_found_before_the_build(made_up, registry):
    assert "can't be part of a tag" in build_matrix(made_up, registry, "--version=1 beta", status=2)
    assert "no tag at all" in made_up.envkiln("ci", "--to", registry.address, "--no-moving-tag", status=2).stderr
    assert "kubernetes" in made_up.envkiln("ci", "--profile=kubernets", status=2).stderr
    assert not made_up.layout.exists()


@pytest.mark.slow
def test_the_script_publishes_what_changed_since_a_release(project, registry):
    build_matrix(project, registry, "--version=1", "--no-moving-tag", "tiny")
    assert registry.digest("tiny", "py3.12-cpu-1") == project.json("build")[0]["digest"]
    assert not registry.digest("tiny", "py3.12-cpu")
    assert build_matrix(project, registry, "--changed-since=build/release.json").startswith("no cell has changed")


def test_a_login_is_stored_and_never_shown(tmp_path, crane, cache_path):
    workspace = Workspace(tmp_path, cache_path, {"DOCKER_CONFIG": str(tmp_path / "docker")})
    (tmp_path / "password").write_text("-a pass word\r\n")
    with (tmp_path / "password").open() as password:
        done = workspace.envkiln("ci", "login", "localhost:5000/ml", "--username=me", "-v", stdin=password)
    assert "pass word" not in done.stderr
    assert workspace.envkiln("ci", "login", "localhost:5000", "--username=me", status=2).stderr.count("empty")
    stored = subprocess.check_output([crane, "auth", "get", "localhost:5000"], env=workspace.variables())
    assert json.loads(stored)["Secret"] == "-a pass word"
