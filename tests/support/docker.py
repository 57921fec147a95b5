"""The fixture `docker`: a daemon of the tests' own, which needs root. Mark its tests `slow` and
`needs("docker", "dockerd")`. It has no bridge, so containers take `--network=none` or `--network=host`."""

import os
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import pytest

from support.servers import program, serving


@dataclass
class Docker:
    folder: Path

    @property
    def host(self):
        return f"unix://{self.folder}/socket"

    @property
    def env(self):
        """Points a client at this daemon, and away from the user's own configuration."""
        return {"DOCKER_HOST": self.host, "DOCKER_CONFIG": str(self.folder / "client"), "DOCKER_CONTEXT": ""}

    def attempt(self, *words, env=None):
        variables = os.environ | self.env | (env or {})
        return subprocess.run(["docker", *map(str, words)], env=variables, capture_output=True, text=True)

    def __call__(self, *words, env=None):
        done = self.attempt(*words, env=env)
        assert done.returncode == 0, f"{done.stdout}\n{done.stderr}"
        return done.stdout.strip()

    def run(self, image, *words, flags=()):
        return self("run", "--rm", "--network=none", *flags, image, *words)


@pytest.fixture(scope="session")
def docker():
    if os.geteuid():
        pytest.fail("not checked: dockerd needs root")
    # Not under pytest's folder, whose path is too long for the daemon's sockets.
    with tempfile.TemporaryDirectory(prefix="docker-") as name:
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
        with (
            serving(containerd, folder / "containerd.log", (folder / "containerd.sock").exists),
            serving(dockerd, folder / "dockerd.log", lambda: daemon.attempt("info").returncode == 0),
        ):
            yield daemon
        # dockerd leaves this behind once a container has used the host's network.
        subprocess.run(["umount", "--quiet", folder / "run" / "netns" / "default"], capture_output=True)


# Left to itself, dockerd would use the host's containerd if one runs.
_CONTAINERD = """\
version = 2
root = "{folder}/containerd"
state = "{folder}/containerd-state"
disabled_plugins = ["io.containerd.grpc.v1.cri", "io.containerd.internal.v1.opt"]
grpc.address = "{folder}/containerd.sock"
"""
