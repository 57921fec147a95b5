"""Images with one platform's feature, and a network of their own to run them in."""

import subprocess
import sys
import time
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import pytest

from support.workspace import Workspace

MATRIX = """\
environments:
  image:
    python: 3.12
    conda_cli: false
    features: [{features}]
"""
CELL = "image:py3.12-cpu"
HOSTS = "127.0.0.1 localhost envkiln\n"

# Open MPI 5's daemons refuse the loopback device, so one loopback address is on another.
_HOLD_A_NETWORK = """
PATH=$PATH:/usr/sbin:/sbin
ip link set lo up
ip link add pods type bridge
ip address add 127.0.0.4/32 dev pods
ip link set pods up
echo up
exec cat
"""


class Platform(Workspace):
    """A workspace with one cell."""

    @property
    def entrypoint(self):
        return list(self.project.cell(CELL).spec.entrypoint)

    def changed(self, path, keys):
        """A built copy with more keys."""
        copy = Platform(self.copy_to(path).path, self.cache)
        copy.extend(keys)
        copy.envkiln("build")
        return copy

    def failures(self, profile, status):
        results = self.json("test", "--profile", profile, status=status)
        assert profile in {result["group"] for result in results}
        return "\n".join(result["message"] or result["name"] for result in results if result["status"] != "passed")


@pytest.fixture(scope="session")
def image_with(tmp_path_factory, cache_path):
    def build(features, keys=""):
        built = Platform(tmp_path_factory.mktemp("platform"), cache_path)
        built.write("matrix.yaml", MATRIX.format(features=features))
        built.extend(keys)
        built.envkiln("build")
        return built

    return build


@dataclass
class Container:
    process: subprocess.Popen
    log: Path

    def wait_until(self, is_ready, seconds=240):
        deadline = time.monotonic() + seconds
        while not is_ready():
            assert self.process.poll() is None, self.log.read_text()
            assert time.monotonic() < deadline, self.log.read_text()
            time.sleep(0.2)

    def wait_for(self, text):
        self.wait_until(lambda: text in self.log.read_text())

    def output(self, status=0):
        assert self.process.wait(240) == status, self.log.read_text()
        return self.log.read_text()


class Network:
    """Containers that share a loopback and can reach nothing else, so the platforms' fixed ports are free."""

    def __init__(self, folder, stack):
        self._folder, self._stack, self._count = folder, stack, 0
        self.hosts = folder / "hosts"
        self.hosts.write_text(HOSTS)
        command = ["unshare", "--user", "--map-root-user", "--net", "sh", "-ec", _HOLD_A_NETWORK]
        holder = stack.enter_context(subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
        assert holder.stdout.readline() == b"up\n"
        self._enter = ["nsenter", f"--target={holder.pid}", "--user", "--net", "--preserve-credentials"]

    def start(self, image, *command, user=None, env=None, mounts=None):
        """Without a command, the image's own."""
        self._count += 1
        log = self._folder / f"container-{self._count}.log"
        flags = [f"--env={name}={value}" for name, value in (env or {}).items()]
        flags += [
            f"--mount={source}:{target}" for target, source in {"/etc/hosts": self.hosts, **(mounts or {})}.items()
        ]
        if user:
            flags.append(f"--user={user}")
        with log.open("w") as stream:
            words = ["run", CELL, "--network", *flags, "--", *command]
            process = image.start(*words, under=self._enter, stdout=stream, stderr=stream)
        self._stack.callback(process.wait)
        self._stack.callback(process.terminate)
        return Container(process, log)

    def python(self, script, *arguments):
        """What a script prints, on the host's Python."""
        command = [*self._enter, sys.executable, "-c", script, *arguments]
        return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True, timeout=300).stdout.strip()


@pytest.fixture
def network(tmp_path):
    with ExitStack() as stack:
        yield Network(tmp_path, stack)


_RUN_A_CELL = """
import asyncio, json, sys
from tornado.httpclient import AsyncHTTPClient, HTTPRequest
from tornado.websocket import websocket_connect

async def main(server, headers, code):
    fetch = AsyncHTTPClient().fetch
    page = await fetch(server + "/lab", headers=headers, request_timeout=120)
    assert b"JupyterLab" in page.body
    # As a browser does, where there is no token.
    if xsrf := next((one.split(";")[0] for one in page.headers.get_list("Set-Cookie") if one.startswith("_xsrf")), ""):
        headers = {**headers, "Cookie": xsrf, "X-XSRFToken": xsrf.partition("=")[2]}
    started = await fetch(server + "/api/kernels", method="POST", body="{}", headers=headers, request_timeout=120)
    address = f"ws{server[4:]}/api/kernels/{json.loads(started.body)['id']}/channels"
    socket = await websocket_connect(HTTPRequest(address, headers=headers, request_timeout=120))
    header = {"msg_id": "1", "msg_type": "execute_request", "session": "1", "username": "", "version": "5.3"}
    content = {"code": code, "silent": False}
    message = dict(header=header, parent_header={}, metadata={}, content=content, channel="shell")
    socket.write_message(json.dumps(message))
    while (reply := json.loads(await socket.read_message()))["msg_type"] not in ("stream", "error"):
        pass
    print(reply["content"].get("text") or reply["content"])

asyncio.run(main(sys.argv[1], json.loads(sys.argv[2]), sys.argv[3]))
"""


@pytest.fixture
def run_a_cell(network):
    """What a notebook's cell prints, through a server's websocket. The image lends its tornado."""

    def run(image, server, code, headers="{}"):
        return (
            network.start(image, "python", "-c", _RUN_A_CELL, server, headers, code).output().strip().splitlines()[-1]
        )

    return run
