"""Servers of our own on loopback, for the benchmark and the tests."""

import json
import os
import shutil
import socket
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

_PATIENCE_SECONDS = 120
# Left to itself, dockerd would use the host's containerd if one runs.
_CONTAINERD = """\
version = 2
root = "{folder}/containerd"
state = "{folder}/containerd-state"
disabled_plugins = ["io.containerd.grpc.v1.cri", "io.containerd.internal.v1.opt"]
grpc.address = "{folder}/containerd.sock"
"""


def program(name: str) -> str | None:
    return shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin:/sbin")


def free_address() -> str:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return f"127.0.0.1:{server.getsockname()[1]}"


def is_listening(address: str) -> bool:
    host, port = address.split(":")
    with socket.socket() as client:
        return client.connect_ex((host, int(port))) == 0


@contextmanager
def serving(
    command: Sequence[Any], log: Path, is_ready: Callable[[], bool], **options: Any
) -> Iterator[subprocess.Popen[bytes]]:
    with log.open("wb") as output:
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, **options)
    try:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not is_ready():
            assert process.poll() is None and time.monotonic() < deadline, f"{command[0]}:\n{log.read_text()}"
            time.sleep(0.02)
        yield process
    finally:
        process.terminate()
        process.wait()


@contextmanager
def reference_registry(folder: Path, address: str, *, tls: object = None, auth: object = None) -> Iterator[None]:
    """Run a registry that keeps its data in `folder/data` and its access log in `folder/log`."""
    config = {
        "version": "0.1",
        "log": {"level": "error"},
        "storage": {"filesystem": {"rootdirectory": str(folder / "data")}},
        "http": {"addr": address, "tls": tls or {}},
        "auth": auth or {},
    }
    (folder / "config.yml").write_text(json.dumps(config))
    command = [program("docker-registry"), "serve", folder / "config.yml"]
    with serving(command, folder / "log", lambda: is_listening(address)):
        yield


@dataclass
class Docker:
    folder: Path

    @property
    def host(self) -> str:
        return f"unix://{self.folder}/socket"

    @property
    def env(self) -> dict[str, str]:
        """Return the variables that point a client at this daemon, and away from the user's own configuration."""
        return {"DOCKER_HOST": self.host, "DOCKER_CONFIG": str(self.folder / "client"), "DOCKER_CONTEXT": ""}

    def attempt(self, *words: object, env: Mapping[str, str] | None = None) -> subprocess.CompletedProcess[str]:
        variables = {**os.environ, **self.env, **(env or {})}
        return subprocess.run(["docker", *map(str, words)], env=variables, capture_output=True, text=True)

    def __call__(self, *words: object, env: Mapping[str, str] | None = None) -> str:
        done = self.attempt(*words, env=env)
        assert done.returncode == 0, f"{done.stdout}\n{done.stderr}"
        return done.stdout.strip()

    def run(self, image: str, *words: object, flags: Sequence[str] = ()) -> str:
        return self("run", "--rm", "--network=none", *flags, image, *words)


@contextmanager
def docker_daemon() -> Iterator[Docker]:
    """Run a private Docker daemon, as root. It has no bridge, so containers need `--network=none` or `host`."""
    # Right under the temporary folder, since the paths of its sockets must be short.
    with TemporaryDirectory(prefix="docker-") as name:
        daemon = Docker(folder := Path(name))
        (folder / "daemon.json").write_text("{}")
        (folder / "containerd.toml").write_text(_CONTAINERD.format(folder=folder))
        containerd = [program("containerd"), f"--config={folder}/containerd.toml"]
        dockerd = [
            program("dockerd"),
            f"--host={daemon.host}",
            f"--containerd={folder}/containerd.sock",
            f"--config-file={folder}/daemon.json",
            f"--data-root={folder}/data",
            f"--exec-root={folder}/run",
            f"--pidfile={folder}/pid",
            *("--bridge=none", "--iptables=false", "--ip-forward=false", "--ip-masq=false"),
        ]
        try:
            with (
                serving(containerd, folder / "containerd.log", (folder / "containerd.sock").exists),
                serving(dockerd, folder / "dockerd.log", lambda: daemon.attempt("info").returncode == 0),
            ):
                yield daemon
        finally:
            # dockerd leaves this behind once a container has used the host's network.
            subprocess.run(["umount", "--quiet", folder / "run" / "netns" / "default"], capture_output=True)
