"""What a sandbox shows a command. Each kind of sandbox gives the command the same, in its own way."""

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
"""Files that the sandbox mounts, as every runtime does, and that belong in no layer."""
HOSTS = f"127.0.0.1 localhost {HOST_NAME}\n::1 ip6-localhost\n".encode()


class Mount(NamedTuple):
    source: Path
    target: str
    kind: str = "bind"
    """bind, ro-bind or dev-bind."""


class Outcome(NamedTuple):
    status: int
    stdout: str = ""
    stderr: str = ""


class Streams(NamedTuple):
    """A command's standard streams. For each that is None, it uses envkiln's own."""

    stdin: IO[bytes] | int | None
    stdout: IO[bytes] | None
    stderr: IO[bytes] | None


class SandboxKind(Protocol):
    @property
    def has_namespaces(self) -> bool:
        """Without them a command is not PID 1, and has no network of its own."""

    def describe(self) -> str: ...

    def describe_emulation(self, platform: Platform) -> str:
        """Say how another processor's programs run, or raise an error that says why they can't."""

    def started(
        self, sandbox: "Sandbox", command: Sequence[str], streams: Streams
    ) -> AbstractContextManager[RunningCommand]: ...


@dataclass(frozen=True)
class Sandbox:
    """The same for every user and host: one uid, a fixed host name, only `env`, and no network."""

    kind: SandboxKind
    root: Path
    env: Mapping[str, str] = field(default_factory=dict)
    mounts: Sequence[Mount] = ()
    workdir: str = "/"
    uid: int = 0
    gid: int = 0
    network: bool = False
    changes: Path | None = None
    """An empty folder that keeps what is written. Without it, that is lost at the end."""
    building: bool = False
    """Whether sync only pretends, and the host's devices stay hidden."""
    shows_owners: bool = False
    """Whether files have their owners and permissions, as `owners/` describes. If not, a build's chown pretends."""
    groups: Sequence[int] = ()
    """The user's other groups."""
    platform: Platform = field(default_factory=host_platform)
    """The platform that the root's programs are built for. If it isn't the host's, they are emulated."""
    stop_signal: int | None = None
    """If set, the command gets this signal before it is killed, and runs as PID 1 where there are namespaces."""
    lacked_a_network: threading.Event | None = None
    """Set if the command was refused a port, because this kind of sandbox only imitates a network."""

    def run(
        self,
        command: Sequence[str],
        *,
        stdin: IO[bytes] | int | None = None,
        stdout: IO[bytes] | None = None,
        stderr: IO[bytes] | None = None,
        stop: threading.Event | None = None,
    ) -> int:
        """Return the exit status, as a shell would give it."""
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
        """What still runs at the end of the block is killed."""
        # Neither the variables nor whole scripts, which may hold anything.
        log.debug("run in the sandbox: %.200s", " ".join(redacted(word).partition("\n")[0] for word in command))
        return self.kind.started(self, command, Streams(stdin, stdout, stderr))

    def capture(self, command: Sequence[str], stop: threading.Event | None = None) -> Outcome:
        with tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
            status = self.run(command, stdin=subprocess.DEVNULL, stdout=stdout, stderr=stderr, stop=stop)
            stdout.seek(0)
            stderr.seek(0)
            return Outcome(status, *(stream.read().decode(errors="replace") for stream in (stdout, stderr)))

    def all_mounts(self, hosts: Mount) -> list[Mount]:
        """Return what is mounted, in its order, beside /proc and /dev. `hosts` serves if there is no network."""
        of_the_host = [Mount(Path("/", path), f"/{path}", "ro-bind") for path in SUPPLIED]
        return [
            # A folder that is mounted on /etc would otherwise hide the files by which names are resolved.
            *(mount for mount in self.mounts if mount.target == "/etc"),
            *([mount for mount in of_the_host if mount.source.exists()] if self.network else [hosts]),
            *([] if self.building else [Mount(Path("/sys"), "/sys", "ro-bind")]),
            *(mount for mount in self.mounts if mount.target != "/etc"),
        ]

    @property
    def link_owners(self) -> dict[str, Owner]:
        """The owners that the command gave to links, by their paths in `changes`."""
        listing = self.links_file
        rows = os.fsdecode(listing.read_bytes()).split("\0")[:-1] if listing and listing.exists() else ()
        return {path[1:]: (int(uid), int(gid)) for uid, gid, path in (row.split(":", 2) for row in rows)}

    @property
    def links_file(self) -> Path | None:
        return self.changes and self.changes.with_suffix(".links")


def file_in_memory(data: bytes, files: ExitStack) -> int:
    """Return its descriptor. It may hold secrets, which anyone on the host could read in arguments."""
    # conda's builds of Python lack `os.memfd_create`.
    descriptor: int = ctypes.CDLL(None).memfd_create(b"for-the-sandbox", 0)
    files.callback(os.close, descriptor)
    os.pwrite(descriptor, data, 0)
    return descriptor
