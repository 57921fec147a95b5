import os
import subprocess
import sys

import pytest

from support.workspace import CHECKOUT


def build_matrix(workspace, registry, *words, status=0):
    command = [sys.executable, CHECKOUT / "scripts" / "build_matrix.py", *words, "--to", registry.address]
    env = os.environ | registry.env | {"ENVKILN_CACHE": str(workspace.cache)}
    done = subprocess.run(command, cwd=workspace.path, env=env, capture_output=True, text=True)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stderr


@pytest.mark.slow
def test_the_script_publishes_only_what_is_locked_tested_and_changed(like_tiny, registry):
    spec = like_tiny.matrix.read_text()
    like_tiny.write("matrix.yaml", spec + "    apt: [htop]\n")
    assert "envkiln lock" in build_matrix(like_tiny, registry, status=1)
    like_tiny.write("matrix.yaml", spec + "    checks: {fails: 'false'}\n")
    assert "nothing is published: tiny:py3.12-cpu" in build_matrix(like_tiny, registry, status=1)
    assert not registry.writes()

    like_tiny.write("matrix.yaml", spec)
    build_matrix(like_tiny, registry, "--version=1")
    assert registry.digest("tiny", "py3.12-cpu-1") == like_tiny.json("build")[0]["digest"]
    assert build_matrix(like_tiny, registry, "--changed-since=build/release.json") == "no cell has changed\n"


def test_the_script_finds_a_typing_error_before_it_builds(made_up, registry):
    assert "can't be part of a tag" in build_matrix(made_up, registry, "--version=1 beta", status=2)
    assert not made_up.layout.exists()


@pytest.mark.slow
@pytest.mark.needs("actionlint", "shellcheck")
@pytest.mark.parametrize("name", ["github-actions", "scheduled-fix"])
def test_the_example_workflow_passes_actionlint(name):
    done = subprocess.run(["actionlint", f"docs/examples/{name}.yaml"], cwd=CHECKOUT, capture_output=True)
    assert (done.returncode, done.stdout) == (0, b"")
