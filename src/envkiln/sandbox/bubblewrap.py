"""The one place that starts a command inside an image."""

import ctypes
import os
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, NamedTuple

from envkiln.base import shipped
from envkiln.base.archives.entry import EPOCH
from envkiln.base.errors import EnvkilnError, Stopped
from envkiln.base.log import log
from envkiln.base.once import once_per_call
from envkiln.base.owner_marks import Owner
from envkiln.base.platforms import Platform, host_platform
from envkiln.base.process import ProgramError, output_of
from envkiln.base.secrets import redacted
from envkiln.sandbox.emulation import launcher
from envkiln.sandbox.namespaces import refusal
from envkiln.sandbox.running import RunningCommand
from envkiln.sandbox.seccomp import pretending_filter, supervising_filter
from envkiln.store.cache import Cache
from envkiln.tools import tool

HOST_NAME = "envkiln"
SUPPLIED = ("etc/hosts", "etc/resolv.conf")
"""Files that the sandbox mounts, as every runtime does, and that belong in no layer."""
_HOSTS = f"127.0.0.1 localhost {HOST_NAME}\n::1 ip6-localhost\n".encode()
_START_SUPERVISOR = (
    "import sys; sys.path.append(sys.argv[1]); from envkiln.sandbox.owners.supervisor import main; main(sys.argv[2:])"
)


class Mount(NamedTuple):
    source: Path
    target: str
    kind: str = "bind"
    """bind, ro-bind or dev-bind."""


class Outcome(NamedTuple):
    status: int
    stdout: str = ""
    stderr: str = ""


@dataclass(frozen=True)
class Sandbox:
    """The same for every user and host: one uid, a fixed host name, only `env`, and no network."""

    program: Path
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
    """That of the root's programs. Another than the host's is emulated."""
    stop_signal: int | None = None
    """With one, the command is PID 1, as in a container, and is asked to end before it is killed."""

    def run(
        self,
        command: Sequence[str],
        *,
        stdin: IO[bytes] | int | None = None,
        stdout: IO[bytes] | None = None,
        stderr: IO[bytes] | None = None,
        stop: threading.Event | None = None,
    ) -> int:
        """Returns the exit status, as a shell would give it. Streams that are not given are ours."""
        with self.started(command, stdin=stdin, stdout=stdout, stderr=stderr) as running:
            try:
                while (status := running.wait(0.5 if stop else None)) is None:
                    if stop and stop.is_set():
                        raise Stopped
            finally:
                if self.stop_signal:
                    running.stop(self.stop_signal)
        return status

    @contextmanager
    def started(
        self,
        command: Sequence[str],
        *,
        stdin: IO[bytes] | int | None = None,
        stdout: IO[bytes] | None = None,
        stderr: IO[bytes] | None = None,
    ) -> Iterator[RunningCommand]:
        """What still runs at the end of the block is killed."""
        with ExitStack() as files:
            hosts, info = _readable(_HOSTS, files), _readable(b"", files)
            seccomp = _readable(pretending_filter(host_platform(), with_chown=not self.shows_owners), files)
            # Not as arguments, which anyone on the host can read.
            settings = [word for name, value in sorted(self.env.items()) for word in ("--setenv", name, value)]
            variables = _readable(b"".join(os.fsencode(word) + b"\0" for word in settings), files)
            options = [*self._isolation(), "--args", str(variables), "--info-fd", str(info), *self._file_system(hosts)]
            if self.building:
                options += ["--seccomp", str(seccomp), "--new-session"]
            # Neither the variables nor whole scripts, which may hold anything.
            log.debug("run in the sandbox: %.200s", " ".join(redacted(word).partition("\n")[0] for word in command))
            with subprocess.Popen(
                [*launcher(self.platform, self.program), *self._supervisor(), self.program, *options, "--", *command],
                stdin=stdin,
                stdout=stdout,
                stderr=stderr,
                pass_fds=(hosts, variables, info, *([seccomp] if self.building else [])),
                env={},
                umask=0o022,
                process_group=0 if self.building else None,
            ) as process:
                try:
                    yield RunningCommand(process, info)
                finally:
                    self._end(process)

    def capture(self, command: Sequence[str], stop: threading.Event | None = None) -> Outcome:
        with tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
            status = self.run(command, stdin=subprocess.DEVNULL, stdout=stdout, stderr=stderr, stop=stop)
            stdout.seek(0)
            stderr.seek(0)
            return Outcome(status, *(stream.read().decode(errors="replace") for stream in (stdout, stderr)))

    def _end(self, process: subprocess.Popen[bytes]) -> None:
        """bwrap's child would wait for good, if bwrap alone were killed while it sets that child up."""
        if self.building and process.returncode is None:
            os.killpg(process.pid, signal.SIGKILL)
        process.kill()

    @property
    def link_owners(self) -> dict[str, Owner]:
        """The owners that the command gave to links, by their paths in `changes`."""
        listing = self._links_file
        rows = os.fsdecode(listing.read_bytes()).split("\0")[:-1] if listing and listing.exists() else ()
        return {path[1:]: (int(uid), int(gid)) for uid, gid, path in (row.split(":", 2) for row in rows)}

    @property
    def _links_file(self) -> Path | None:
        return self.changes and self.changes.with_suffix(".links")

    def _supervisor(self) -> list[str]:
        if not self.shows_owners:
            return []
        # Some Pythons find their own library only by this variable.
        python = ["env", f"LD_LIBRARY_PATH={os.environ.get('LD_LIBRARY_PATH', '')}", sys.executable, "-I", "-S"]
        program, gids = (
            supervising_filter(host_platform(), self.uid).hex(),
            ",".join(map(str, [self.gid, *self.groups])),
        )
        settings = [shipped.PACKAGE.parent, program, self.root, self.uid, gids, EPOCH, self._links_file or ""]
        return [*python, "-c", _START_SUPERVISOR, *map(str, settings)]

    def _isolation(self) -> Iterator[str]:
        yield from ("--unshare-user", "--unshare-ipc", "--unshare-pid", "--unshare-uts")
        yield from ("--die-with-parent", "--hostname", HOST_NAME)
        yield from ("--uid", str(self.uid), "--gid", str(self.gid), "--cap-drop" if self.uid else "--cap-add", "ALL")
        if not self.network:
            yield "--unshare-net"
        # Outside a build /sys is the host's, and a JVM fails if /proc names the cgroups differently.
        if self.building:
            yield "--unshare-cgroup-try"
        if self.stop_signal:
            yield "--as-pid-1"

    def _file_system(self, hosts: int) -> Iterator[str]:
        yield from ("--overlay-src", str(self.root))
        if self.changes:
            (work := self.changes.with_suffix(".work")).mkdir(exist_ok=True)
            yield from ("--overlay", str(self.changes), str(work), "/")
        else:
            yield from ("--tmp-overlay", "/")
        yield from ("--proc", "/proc", "--dev", "/dev")
        # A folder that is mounted on /etc would otherwise hide the files by which names are resolved.
        yield from _binding(mount for mount in self.mounts if mount.target == "/etc")
        if self.network:
            yield from (word for path in SUPPLIED for word in ("--ro-bind-try", f"/{path}", f"/{path}"))
        else:
            yield from ("--perms", "0644", "--ro-bind-data", str(hosts), "/etc/hosts")
        if not self.building:
            yield from ("--ro-bind", "/sys", "/sys")
        yield from _binding(mount for mount in self.mounts if mount.target != "/etc")
        yield from ("--chdir", self.workdir)


def _binding(mounts: Iterable[Mount]) -> list[str]:
    return [word for mount in mounts for word in (f"--{mount.kind}", str(mount.source.absolute()), mount.target)]


def _readable(data: bytes, files: ExitStack) -> int:
    # It stays in memory, since it may hold secrets. conda's builds of Python lack `os.memfd_create`.
    descriptor: int = ctypes.CDLL(None).memfd_create(b"for-bwrap", 0)
    files.callback(os.close, descriptor)
    os.pwrite(descriptor, data, 0)
    return descriptor


def bubblewrap(store: Cache) -> Path:
    """The program, once it is known to work on this host."""
    if sys.platform != "linux":
        hint = "build on a Linux machine or in a Linux virtual machine"
        raise EnvkilnError("building and running images needs Linux", hint=hint)
    return _working(tool("bwrap", store))


@once_per_call
def _working(program: Path) -> Path:
    isolation = ["--unshare-all", "--unshare-user", "--ro-bind", "/", "/", "--proc", "/proc"]
    try:
        # It runs itself, the one program that is sure to be there.
        output_of([program, *isolation, program, "--version"])
    except ProgramError as error:
        raise refusal(program, error.output) from None
    return program
