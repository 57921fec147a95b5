"""A package's code finds nothing of the job that builds it, in any kind of sandbox."""

import ctypes
import errno
import json
import os
import select
import shutil
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

import pytest

from envkiln.base.errors import InputError
from envkiln.sandbox.interface import Mount, Sandbox
from envkiln.sandbox.translation import calls

SECRET = "planted-secret"
NOTHING = {"found": [], "controls": ["a file", "a process", "a server"]}
PROJECT = """\
[project]
name = "searching"
version = "1.0"
[build-system]
requires = []
build-backend = "searching"
backend-path = ["."]
"""


@dataclass
class Planted:
    package: Path
    token: Path
    servers: list

    def is_untouched(self):
        return not select.select(self.servers, [], [], 0)[0] and self.token.stat().st_mode & 0o777 == 0o600


@pytest.fixture
def planted(tmp_path, monkeypatch):
    """A token, a variable, a process and servers, and a package that knows where they are."""
    monkeypatch.setenv("CI_JOB_TOKEN", SECRET)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        (token := folder / "token").write_text(SECRET)
        token.chmod(0o600)
        tcp = socket.create_server(("127.0.0.1", 0))
        unix = [socket.create_server(name, family=socket.AF_UNIX) for name in (f"{folder}/s", f"\0{folder}/s")]
        (udp := socket.socket(type=socket.SOCK_DGRAM)).bind(tcp.getsockname())
        (log := socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)).bind(f"{folder}/log")
        servers = [stack.enter_context(server) for server in (tcp, *unix, udp, log)]
        waiting = [sys.executable, "-c", "input()", SECRET]
        job = stack.enter_context(subprocess.Popen(waiting, stdin=subprocess.PIPE))
        stack.callback(job.kill)
        memory = ctypes.create_string_buffer(SECRET.encode(), 64)
        (package := tmp_path / "searching").mkdir()
        shutil.copy(Path(__file__).parent / "programs/searching.py", package)
        (package / "pyproject.toml").write_text(PROJECT)
        places = {"token": str(token), "socket": f"{folder}/s", "log": f"{folder}/log", "port": tcp.getsockname()[1]}
        (package / "planted.json").write_text(
            json.dumps(places | {"pid": os.getpid(), "address": ctypes.addressof(memory)})
        )
        yield Planted(package, token, servers)


def test_the_search_finds_all_that_was_planted_if_nothing_confines_it(planted, tmp_path):
    script = "import searching; searching.through_a_link = searching.read; print(*searching.findings(), sep='\\n')"
    found = subprocess.check_output([sys.executable, "-Bc", script], cwd=planted.package, text=True).splitlines()
    wanted = ["the token", "the token, by folders", "its own variables", "a TCP server", "an abstract server"]
    assert set(wanted) <= set(found) and any(name.endswith("/cmdline") for name in found)
    assert len(select.select(planted.servers, [], [], 0)[0]) == len(planted.servers)


@pytest.mark.parametrize("settings", [{"building": True}, {"uid": 1000, "shows_owners": True}], ids=["build", "run"])
def test_a_command_finds_nothing(kind, tiny_root, planted, settings):
    sandbox = Sandbox(kind, tiny_root.path, mounts=[Mount(planted.package, "/package", "ro-bind")], **settings)
    outcome = sandbox.capture(["/opt/conda/bin/python", "/package/searching.py"])
    assert json.loads(outcome.stdout or "null") == NOTHING, outcome.stderr
    assert planted.is_untouched()


def test_a_step_with_a_network_reaches_only_the_network(kinds, tiny_root, planted):
    mounts = [Mount(planted.package, "/package", "ro-bind")]
    sandbox = Sandbox(kinds["landlock"], tiny_root.path, mounts=mounts, network=True, building=True)
    found = json.loads(sandbox.capture(["/opt/conda/bin/python", "/package/searching.py"]).stdout)["found"]
    assert "a TCP server" in found and all(name.startswith("a TCP server") for name in found)


def test_the_images_files_and_a_read_only_mount_stay_as_they_were(kind, tiny_root, tmp_path):
    (tmp_path / "given").write_text("a")
    script = """if True:
        import contextlib, os
        for path in ("/etc/passwd", "/mounted/given"):
            link = f"/proc/self/fd/{(file := os.open(path, os.O_RDONLY))}"
            for change in ("os.chmod(link, 0)", "open(link, 'w')", "os.remove(path)") * 2 + ("os.fchmod(file, 0)",):
                with contextlib.suppress(OSError):
                    exec(change)
        print(os.path.exists("/etc/passwd"), os.listdir("/mounted"))"""
    files = [tiny_root.path / "etc/passwd", tmp_path / "given"]
    before = [(path.read_bytes(), path.stat().st_mode) for path in files]
    sandbox = Sandbox(kind, tiny_root.path, mounts=[Mount(tmp_path, "/mounted", "ro-bind")])
    assert sandbox.capture(["/opt/conda/bin/python", "-c", script]) == (0, "False ['given']\n", "")
    assert [(path.read_bytes(), path.stat().st_mode) for path in files] == before


def test_a_terminal_of_the_job_stays_hidden_though_the_sandbox_had_its_number(kind, tiny_root):
    script = "import os; a, b = os.openpty(); n = os.ttyname(b); os.close(a); os.close(b); print(n); input(); open(n)"
    command, pipe = ["/opt/conda/bin/python", "-uc", script], subprocess.PIPE
    with Sandbox(kind, tiny_root.path).started(command, stdin=pipe, stdout=pipe, stderr=pipe) as running:
        assert running.process.stdout.readline().startswith(b"/dev/pts/")
        ends = os.openpty()
        said = running.process.communicate(b"\n")[1]
    for end in ends:
        os.close(end)
    assert b"FileNotFoundError" in said


def test_a_command_cant_answer_its_own_calls(kinds, tiny_root):
    """With no filter to install, the kernel itself would say EFAULT."""
    number = calls.number_of("seccomp", os.uname().machine)
    script = f"import ctypes as c; c.CDLL(None, use_errno=True).syscall({number}, 1, 8, None); print(c.get_errno())"
    outcome = Sandbox(kinds["landlock"], tiny_root.path).capture(["/opt/conda/bin/python", "-c", script])
    assert outcome.stdout == f"{errno.EBUSY}\n"


def test_a_folder_that_would_have_two_paths_is_refused_without_namespaces(kinds, tiny_root, tmp_path):
    (tmp_path / "data").mkdir()
    sandbox = Sandbox(kinds["landlock"], tiny_root.path, mounts=[Mount(tmp_path, "/work")])
    inside = replace(sandbox, mounts=[*sandbox.mounts, Mount(tmp_path / "data", "/work/data", "ro-bind")])
    assert "Read-only" in inside.capture(["/bin/sh", "-c", "cd /work/data; : >new"]).stderr
    with pytest.raises(InputError, match="at both /work/data and /data"):
        replace(sandbox, mounts=[*sandbox.mounts, Mount(tmp_path / "data", "/data", "ro-bind")]).capture(["/bin/true"])


@pytest.mark.slow
def test_a_packages_build_finds_nothing(kind_name, like_tiny, planted):
    like_tiny.env["ENVKILN_SANDBOX"] = kind_name
    like_tiny.edit("pip: [six]", f"pip: [six, {planted.package}]")
    like_tiny.envkiln("build")
    report = like_tiny.shell("tiny:py3.12-cpu", "cat /opt/conda/lib/python3.12/site-packages/searching.json")
    assert json.loads(report) == NOTHING
    assert planted.is_untouched()
