"""An image's own command runs as it will in production: as PID 1, until its stop signal."""

import signal

import pytest

from envkiln.judge.testing import start
from envkiln.sandbox import running

DEAF = "import signal, time; signal.signal(signal.SIGTERM, signal.SIG_IGN); time.sleep(600)"
LISTENS = "import socket, time; s = socket.create_server(('', 8000))"


@pytest.fixture
def started(like_tiny, monkeypatch):
    """Builds with more keys, and returns the results of the group `start`."""

    def results(keys, **seconds):
        for name, value in {"SECONDS_TO_START": 2, "_SECONDS_ON_LOOPBACK": 0, **seconds}.items():
            monkeypatch.setattr(start, name, value)
        like_tiny.extend(keys)
        like_tiny.envkiln("build")
        project = like_tiny.project
        return {one.name: one for one in project.test(project.cells()) if one.group == "start"}

    return results


def test_a_server_answers_and_stops(started):
    results = started("command: [python, -m, http.server]\nports: [9, 8000]\nuser: '1000'")
    assert {name: one.status for name, one in results.items()} == {
        "its command starts": "passed",
        "its command stops": "passed",
    }


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ("command: [python, -m, app.nope]", "No module named 'app'"),
        ("command: [python, -c, 'exit(\"no config\")']\nports: 8000", "before it answered on 8000/tcp\nno config"),
        (f'command: [python, -c, "{LISTENS}; time.sleep(3); exit(4)"]\nports: 8000', "status 4 before it answered"),
        ('command: [python, -c, \'print("no libcuda.so.1"); exit("no app")\']\nports: 8000', "no app"),
        ("command: [python, -m, http.server, -b, 127.0.0.1]\nports: 8000", "bind it to 0.0.0.0"),
    ],
    ids=["its code is missing", "it ends", "it never accepts", "it warns of the driver first", "only on loopback"],
)
def test_a_server_that_nobody_could_reach_fails(started, keys, said):
    (result,) = started(keys, SECONDS_TO_START=60).values()
    assert result.status == "failed" and said in result.message


def test_a_server_on_another_port_is_named(started):
    (result,) = started("command: [python, -m, http.server]\nports: 80", SECONDS_TO_ANSWER=8).values()
    assert result.status == "failed" and "it listens on 8000/tcp" in result.message


def test_any_other_command_need_only_start(started):
    (result,) = started("command: [python, -c, 'exit(\"give me arguments\")']", SECONDS_TO_START=60).values()
    assert result.status == "passed"


def test_a_command_is_watched_while_it_is_busy(started):
    code = "import time\\nend = time.time() + 5\\nwhile time.time() < end: pass\\nimport nope"
    (result,) = started(f'command: [python, -c, "{code}"]', SECONDS_TO_START=3).values()
    assert result.status == "failed" and "nope" in result.message


def test_a_script_that_the_image_lacks_is_no_pass(started):
    (result,) = started("command: [python, /work/train.py]", SECONDS_TO_START=60).values()
    assert result.status == "not checked" and "/work/train.py" in result.message


def test_a_command_that_ignores_its_stop_signal_fails(started, monkeypatch):
    monkeypatch.setattr(running, "GRACE_SECONDS", 1)
    results = started(f"command: [python, -c, '{DEAF}']", SECONDS_TO_START=5)
    assert results["its command stops"].status == "failed" and "SIGTERM" in results["its command stops"].message


def test_run_starts_a_command_as_pid_1_and_passes_the_stop_signal_on(like_tiny):
    like_tiny.extend("stop_signal: SIGUSR1")
    like_tiny.envkiln("build")
    code = (
        "import os, signal, time; signal.signal(signal.SIGUSR1, lambda *_: exit(print('saved')));"
        "print(os.getpid(), flush=True); time.sleep(600)"
    )
    with like_tiny.start("run", "tiny", "--", "python", "-c", code) as process:
        assert process.stdout.readline() == "1\n"
        process.send_signal(signal.SIGTERM)
        assert process.stdout.read() == "saved\n"
    assert process.returncode == 128 + signal.SIGTERM


def test_proc_names_the_cgroups_as_sys_does(tiny):
    """A JVM joins the two, and fails if they come from different namespaces."""
    with open("/proc/self/cgroup") as ours:
        assert tiny.shell("tiny", "cat /proc/self/cgroup") == ours.read().strip()
