"""The environment that a sandbox gives a command. Every kind of sandbox implements this same interface."""

import ctypes
import os
import subprocess
import tempfile
import threading
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, NamedTuple, Protocol

from envkiln.base.errors import Stopped
from envkiln.base.log import log
from envkiln.base.owner_marks import Owner
from envkiln.base.platforms import Platform, host_platform
from envkiln.base.secrets import redacted
from envkiln.sandbox.running import RunningCommand

HOST_NAME = "envkiln"
SUPPLIED = ("etc/hosts", "etc/resolv.conf")
"""Files that the sandbox mounts, as every container runtime does. They must never end up in a layer."""
HOSTS = f"127.0.0.1 localhost {HOST_NAME}\n::1 ip6-localhost\n".encode()


class Mount(NamedTuple):
    source: Path
    target: str
    kind: str = "bind"
    """The type of mount: bind, ro-bind or dev-bind."""


class Outcome(NamedTuple):
    status: int
    stdout: str = ""
    stderr: str = ""


class Streams(NamedTuple):
    """A command's standard streams. A stream that is None is inherited from envkiln."""

    stdin: IO[bytes] | int | None
    stdout: IO[bytes] | None
    stderr: IO[bytes] | None


class SandboxKind(Protocol):
    @property
    def has_namespaces(self) -> bool:
        """Whether the sandbox uses namespaces. Without namespaces a command is not PID 1 and has no private network."""

    def describe(self) -> str: ...

    def describe_emulation(self, platform: Platform) -> str:
        """Describe how programs for another architecture are run, or raise an error that says why they can't be."""

    def started(
        self, sandbox: "Sandbox", command: Sequence[str], streams: Streams
    ) -> AbstractContextManager[RunningCommand]: ...


@dataclass(frozen=True)
class Sandbox:
    """The settings for running a command in a root file system.

    A command sees the same environment for every user and on every host: one uid, a fixed host name, only the variables
    in `env`, and by default no network.
    """

    kind: SandboxKind
    root: Path
    env: Mapping[str, str] = field(default_factory=dict)
    mounts: Sequence[Mount] = ()
    workdir: str = "/"
    uid: int = 0
    gid: int = 0
    network: bool = False
    changes: Path | None = None
    """An empty folder that receives the files that the command writes. If None, those files are discarded."""
    building: bool = False
    """Whether the command is part of a build. If so, `sync` does nothing and the host's /sys is not mounted."""
    shows_owners: bool = False
    """Whether file owners and permissions are emulated (see `owners/`). If not, `chown` in a build does nothing."""
    groups: Sequence[int] = ()
    """The user's supplementary groups."""
    platform: Platform = field(default_factory=host_platform)
    """The architecture of the programs in `root`. They are emulated if it differs from the host's."""
    stop_signal: int | None = None
    """The signal to send before killing the command. If set, and namespaces are in use, the command runs as PID 1."""
    lacked_a_network: threading.Event | None = None
    """An event that is set if the command couldn't bind a port because this sandbox only emulates a network."""

    def run(
        self,
        command: Sequence[str],
        *,
        stdin: IO[bytes] | int | None = None,
        stdout: IO[bytes] | None = None,
        stderr: IO[bytes] | None = None,
        stop: threading.Event | None = None,
    ) -> int:
        """Run the command and return its exit status, which is 128 + N if signal N killed it."""
        with self.started(command, stdin=stdin, stdout=stdout, stderr=stderr) as running:
            try:
                while (status := running.wait(0.5 if stop else None)) is None:
                    if stop and stop.is_set():
                        raise Stopped
            finally:
                if self.stop_signal:
                    running.stop(self.stop_signal)
                if self.lacked_a_network and running.lacks_a_network:
                    self.lacked_a_network.set()
        return status

    def started(
        self,
        command: Sequence[str],
        *,
        stdin: IO[bytes] | int | None = None,
        stdout: IO[bytes] | None = None,
        stderr: IO[bytes] | None = None,
    ) -> AbstractContextManager[RunningCommand]:
        """Return a context manager that starts the command, and kills whatever is still running on exit."""
        # Variables and scripts may contain secrets, so log only the redacted first line of each argument.
        log.debug("run in the sandbox: %.200s", " ".join(redacted(word).partition("\n")[0] for word in command))
        return self.kind.started(self, command, Streams(stdin, stdout, stderr))

    def capture(self, command: Sequence[str], stop: threading.Event | None = None) -> Outcome:
        with tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
            status = self.run(command, stdin=subprocess.DEVNULL, stdout=stdout, stderr=stderr, stop=stop)
            stdout.seek(0)
            stderr.seek(0)
            return Outcome(status, *(stream.read().decode(errors="replace") for stream in (stdout, stderr)))

    def all_mounts(self, hosts: Mount) -> list[Mount]:
        """Return every mount except /proc and /dev, in mount order.

        `hosts` is the /etc/hosts to mount if the sandbox has no network.
        """
        of_the_host = [Mount(Path("/", path), f"/{path}", "ro-bind") for path in SUPPLIED]
        return [
            # Mount a folder on /etc first, or it would hide /etc/hosts and /etc/resolv.conf.
            *(mount for mount in self.mounts if mount.target == "/etc"),
            *([mount for mount in of_the_host if mount.source.exists()] if self.network else [hosts]),
            *([] if self.building else [Mount(Path("/sys"), "/sys", "ro-bind")]),
            *(mount for mount in self.mounts if mount.target != "/etc"),
        ]

    @property
    def link_owners(self) -> dict[str, Owner]:
        """The owners that the command gave to symlinks, keyed by each link's path relative to `changes`."""
        listing = self.links_file
        rows = os.fsdecode(listing.read_bytes()).split("\0")[:-1] if listing and listing.exists() else ()
        return {path[1:]: (int(uid), int(gid)) for uid, gid, path in (row.split(":", 2) for row in rows)}

    @property
    def links_file(self) -> Path | None:
        return self.changes and self.changes.with_suffix(".links")


def file_in_memory(data: bytes, files: ExitStack) -> int:
    """Write `data` to an in-memory file and return the descriptor.

    Secrets are passed this way because anyone on the host can read a process's arguments.
    """
    # conda's builds of Python lack `os.memfd_create`.
    descriptor: int = ctypes.CDLL(None).memfd_create(b"for-the-sandbox", 0)
    files.callback(os.close, descriptor)
    os.pwrite(descriptor, data, 0)
    return descriptor
