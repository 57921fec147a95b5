"""A node with real containerd and SOCI, which pulls over a link of 1 Gbit/s. It serves the benchmark and the tests.

The node and its registry each have a network namespace of their own, with no way out. It needs root.
"""

import json
import os
import re
import subprocess
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmark.daemons import program, serving

PROGRAMS = ("containerd", "ctr", "runc", "soci", "soci-snapshotter-grpc", "docker-registry", "openssl", "ip")
_REGISTRY, _NODE = "192.0.2.1", "192.0.2.2"
_CONTAINERD = """\
version = 2
disabled_plugins = ["io.containerd.grpc.v1.cri", "io.containerd.internal.v1.opt"]
proxy_plugins.soci = {type = "snapshot", address = "/run/soci.sock"}
"""


@dataclass(frozen=True)
class _Host:
    """A set of namespaces, kept alive by a process that only waits."""

    pid: int
    env: dict[str, str]

    def command(self, name: str, *words: object) -> list[str]:
        return ["nsenter", f"--target={self.pid}", "--net", "--mount", program(name) or name, *map(str, words)]

    def run(self, name: str, *words: object) -> str:
        command = self.command(name, *words)
        done = subprocess.run(command, env=self.env, stdin=subprocess.DEVNULL, capture_output=True, text=True)
        assert done.returncode == 0, f"{name}:\n{done.stdout[-2000:]}\n{done.stderr[-4000:]}"
        return done.stdout


@dataclass(frozen=True)
class Node:
    """A running containerd. Its methods name an image as REPOSITORY:TAG, without the registry."""

    host: _Host
    folder: Path

    def pull(self, image: str, *, lazily: bool) -> None:
        command = ("soci", "image", "rpull") if lazily else ("ctr", "images", "pull")
        self.host.run(*command, f"{_REGISTRY}/{image}")

    def run(self, image: str, *command: str, lazily: bool) -> str:
        snapshotter = f"--snapshotter={'soci' if lazily else 'overlayfs'}"
        return self.host.run("ctr", "run", "--rm", snapshotter, f"{_REGISTRY}/{image}", uuid.uuid4().hex, *command)

    @property
    def fetched(self) -> int:
        """Return the bytes that the registry has sent. Only this figure shows whether SOCI used the index."""
        answers = re.findall(r'"GET /v2/\S+ \S+" 20[06] (\d+)', (self.folder / "registry.log").read_text())
        return sum(map(int, answers))

    @property
    def lazy_layers(self) -> int:
        return (self.folder / "soci.log").read_text().count("remote snapshot successfully prepared")


@contextmanager
def node_beside(storage: Path) -> Iterator[Node]:
    """Start an empty node, and a registry that serves another registry's data with the TLS that SOCI needs."""
    with TemporaryDirectory(prefix="node-", dir=storage.parent) as name, ExitStack() as stack:
        folder = Path(name)
        env = {"PATH": f"{os.environ['PATH']}:/usr/sbin:/sbin", "HOME": name, "SSL_CERT_FILE": f"{name}/certificate"}
        server, node = (stack.enter_context(_host(folder / f"{side}-host.log", env)) for side in ("registry", "node"))
        _join(server, node)
        stack.enter_context(_registry(server, storage, folder))
        # Both daemons keep some files at fixed places, which are this node's own in its mount namespace.
        for path in ("/var/lib", "/run"):
            (own := folder / Path(path).name).mkdir()
            node.run("mount", "--bind", own, path)
        (folder / "containerd.toml").write_text(_CONTAINERD)
        (folder / "soci.toml").touch()
        soci = node.command("soci-snapshotter-grpc", "--address=/run/soci.sock", f"--config={folder}/soci.toml")
        containerd = node.command("containerd", f"--config={folder}/containerd.toml")
        for command, log, socket in ((soci, "soci", "soci"), (containerd, "containerd", "containerd/containerd")):
            stack.enter_context(
                serving(command, folder / f"{log}.log", (folder / f"run/{socket}.sock").exists, env=env)
            )
        yield Node(node, folder)


@contextmanager
def _host(log: Path, env: dict[str, str]) -> Iterator[_Host]:
    command = ["unshare", "--net", "--mount", "sh", "-c", "echo ready; exec sleep infinity"]
    with serving(command, log, lambda: "ready" in log.read_text()) as process:
        yield _Host(process.pid, env)


def _join(server: _Host, node: _Host) -> None:
    server.run("ip", "link", "add", "wire", "type", "veth", "peer", "name", "wire", "netns", node.pid)
    for host, address in ((server, _REGISTRY), (node, _NODE)):
        host.run("ip", "address", "add", f"{address}/24", "dev", "wire")
        host.run("ip", "link", "set", "wire", "up")
    server.run("tc", "qdisc", "add", "dev", "wire", "root", "tbf", "rate", "1gbit", "burst", "256kb", "latency", "20ms")


def _registry(server: _Host, storage: Path, folder: Path) -> AbstractContextManager[object]:
    tls = {"certificate": f"{folder}/certificate", "key": f"{folder}/key"}
    key = ("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256")
    names = ("-subj", "/CN=registry", "-addext", f"subjectAltName=IP:{_REGISTRY}")
    server.run("openssl", "req", "-x509", "-noenc", *key, *names, "-out", tls["certificate"], "-keyout", tls["key"])
    config = {
        "version": "0.1",
        "log": {"level": "error"},
        "storage": {"filesystem": {"rootdirectory": str(storage)}},
        "http": {"addr": f"{_REGISTRY}:443", "tls": tls},
    }
    (folder / "registry.yml").write_text(json.dumps(config))
    command = server.command("docker-registry", "serve", folder / "registry.yml")
    return serving(
        command, folder / "registry.log", lambda: bool(server.run("ss", "--no-header", "--listening", "--tcp"))
    )
