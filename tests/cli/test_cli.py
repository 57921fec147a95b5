import os
import pty
import re
import subprocess
import sys

import pytest


def test_init_writes_a_project_and_never_overwrites_one(workspace):
    workspace.envkiln("init")
    assert workspace.json("list")[0]["cell"] == "starter:py3.12-cpu"
    workspace.edit("starter", "mine")
    before = workspace.files()
    assert "already exists" in workspace.envkiln("init", status=2).stderr
    assert workspace.files() == before


def test_without_a_matrix_the_hint_is_init(workspace):
    assert "`envkiln init` or `envkiln import`" in workspace.envkiln("list", status=2).stderr


def test_a_near_miss_is_pointed_to_what_was_meant(workspace):
    assert "`envkiln release rollback`" in workspace.envkiln("rollback", status=2).stderr
    workspace.write("matrix.yaml", "environments: {a: {python: 3.12}}")
    assert "`envkiln diff`" in workspace.envkiln("list", "--changed-since=HEAD", status=2).stderr
    workspace.write("../requirements.txt", "six")
    workspace.edit("3.12", "3.12, from: ../requirments.txt")
    assert "did you mean 'requirements.txt'?" in workspace.envkiln("list", status=2).stderr
    workspace.edit("requirments", "requirements")
    workspace.write("fleet.yaml", "nodes: {a: {arch: arm64}, b: {platform: linux/arm64}}")
    assert workspace.envkiln("check", status=2).stderr.count("did you mean 'cpu'?") == 2


@pytest.mark.mirrors
def test_doctor_passes_here_and_names_a_broken_sandbox(workspace):
    assert all(check["ok"] for check in workspace.json("doctor") if check["required"])
    broken = {"ENVKILN_BWRAP": "false", "ENVKILN_SANDBOX": "namespaces"}
    report = workspace.envkiln("doctor", env=broken, status=1).stdout
    assert "FAILED  sandbox" in report
    assert "user namespaces" in report


def test_bash_completes_commands_and_cells(tiny):
    script = """eval "$(envkiln completion bash)"
        for line in 'envkiln bui' 'envkiln run tiny:'; do
            COMP_WORDS=($line); COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); COMPREPLY=()
            _envkiln_completion envkiln; echo "${COMPREPLY[@]}"
        done"""
    env = {**os.environ, "PATH": f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"}
    done = subprocess.run(["bash", "-c", script], cwd=tiny.path, env=env, capture_output=True, text=True)
    assert done.stdout.split() == ["build", "tiny:py3.12-cpu"]


def test_a_terminal_gets_a_live_line_and_a_pipe_one_plain_line(like_tiny, tmp_path):
    like_tiny.extend(f"files: {{/a: {{text: '{tmp_path}'}}}}")
    ours, theirs = pty.openpty()
    process = like_tiny.start("build", stderr=theirs, env={"TERM": "xterm"})
    os.close(theirs)
    shown = b""
    with pytest.raises(OSError, match="Input/output"):
        while True:
            shown += os.read(ours, 65536)
    assert process.wait() == 0
    assert "━" in shown.decode() and re.search(r"\d of \d layers", shown.decode())
    like_tiny.edit("/a:", "/b:")
    (line,) = like_tiny.envkiln("build").stderr.splitlines()
    assert line.startswith("tiny:py3.12-cpu: making ") and "\x1b" not in line
    like_tiny.edit("/b:", "/c:")
    assert re.search(r"^files: [\d.]+ s$", like_tiny.envkiln("build", "-v").stderr, re.MULTILINE)
