"""The sandbox that needs no namespaces. `translation/__init__.py` explains how it works."""

import marshal
import os
import secrets
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import permutations
from pathlib import Path, PurePosixPath

from envkiln.base.archives.entry import EPOCH
from envkiln.base.errors import InputError, shown
from envkiln.base.platforms import Platform, host_platform
from envkiln.sandbox.emulation import static_qemu
from envkiln.sandbox.interface import HOST_NAME, HOSTS, Mount, Sandbox, Streams, file_in_memory
from envkiln.sandbox.kernel.landlock import landlock_version
from envkiln.sandbox.own_python import supervisor_command
from envkiln.sandbox.running import RunningCommand
from envkiln.sandbox.seccomp import translating_filter
from envkiln.sandbox.translation.settings import Supervision
from envkiln.store.cache import Cache

_DEVICES = ("null", "zero", "full", "random", "urandom", "tty", "ptmx")
_LINKS_IN_DEV = {"fd": "", "stdin": "/0", "stdout": "/1", "stderr": "/2"}


@dataclass(frozen=True)
class Translating:
    cache: Cache
    is_confined: bool
    """Whether Landlock confines the command and the supervisor, as a second line of defence."""
    has_namespaces = False

    def describe(self) -> str:
        if self.is_confined:
            return f"landlock (ABI version {landlock_version()}), with no namespaces"
        return "pod: no namespaces and no Landlock, so a package's code can read the job's environment variables"

    def describe_emulation(self, platform: Platform) -> str:
        return f"run with {static_qemu(platform)}"

    @contextmanager
    def started(self, sandbox: Sandbox, command: Sequence[str], streams: Streams) -> Iterator[RunningCommand]:
        _require_unambiguous_mounts(sandbox.mounts)
        with self.cache.in_use(), self.cache.scratch() as scratch, ExitStack() as files:
            info = file_in_memory(b"", files)
            settings = file_in_memory(marshal.dumps(tuple(self._settings(sandbox, command, scratch, info))), files)
            with subprocess.Popen(
                [*supervisor_command("translation"), str(settings)],
                stdin=streams.stdin,
                stdout=streams.stdout,
                stderr=streams.stderr,
                pass_fds=(settings, info),
                env={},
                cwd="/",
                umask=0o022,
                start_new_session=sandbox.building,
            ) as process:
                try:
                    yield RunningCommand(process, info)
                finally:
                    # On SIGTERM the supervisor kills every process in the sandbox and waits for them.
                    process.terminate()

    def _settings(self, sandbox: Sandbox, command: Sequence[str], scratch: Path, info: int) -> Supervision:
        def real(path: Path) -> bytes:
            """Return `path` with symlinks resolved, because that is how the kernel reports open files."""
            return os.fsencode(path.resolve())

        for name in ("changes", "private"):
            (scratch / name).mkdir()
        (scratch / "changes").chmod(0o755)
        password, is_native = secrets.randbits(64), sandbox.platform == host_platform()
        return Supervision(
            command=[os.fsencode(word) for word in command],
            env={os.fsencode(name): os.fsencode(value) for name, value in sorted(sandbox.env.items())},
            workdir=os.fsencode(sandbox.workdir),
            root=real(sandbox.root),
            changes=real(sandbox.changes or scratch / "changes"),
            keeps_changes=bool(sandbox.changes),
            private=real(scratch / "private"),
            mounts=[
                (real(one.source), os.fsencode(one.target), one.kind != "ro-bind") for one in _mounts(sandbox, scratch)
            ],
            host_name=HOST_NAME.encode(),
            uid=sandbox.uid,
            gids=(sandbox.gid, *sandbox.groups),
            network=sandbox.network,
            shows_owners=sandbox.shows_owners,
            links=str(sandbox.links_file or ""),
            date=EPOCH,
            emulator=b"" if is_native else real(static_qemu(sandbox.platform)),
            is_confined=self.is_confined,
            has_own_session=sandbox.building,
            filter=translating_filter(
                host_platform(),
                sandbox.uid,
                sandbox.gid,
                password,
                building=sandbox.building,
                with_chown=not sandbox.shows_owners,
            ),
            password=password,
            info=info,
        )


def _mounts(sandbox: Sandbox, scratch: Path) -> list[Mount]:
    for name in ("dev", "dev/shm", "dev/pts"):
        (scratch / name).mkdir()
        (scratch / name).chmod(0o755)
    for name, descriptor in _LINKS_IN_DEV.items():
        (scratch / "dev" / name).symlink_to(f"/proc/self/fd{descriptor}")
    for name, text in {"hosts": HOSTS, "hostname": f"{HOST_NAME}\n".encode()}.items():
        (scratch / name).write_bytes(text)
        (scratch / name).chmod(0o644)
    return [
        Mount(Path("/proc"), "/proc", "ro-bind"),
        Mount(scratch / "hostname", "/proc/sys/kernel/hostname", "ro-bind"),
        Mount(scratch / "dev", "/dev"),
        *(Mount(path, str(path)) for name in _DEVICES if (path := Path("/dev", name)).exists()),
        *sandbox.all_mounts(Mount(scratch / "hosts", "/etc/hosts", "ro-bind")),
    ]


def _require_unambiguous_mounts(mounts: Sequence[Mount]) -> None:
    """Raise `InputError` if one host folder would appear at two paths in the sandbox.

    The kernel tells the supervisor only the host path of a working folder, so that path must map to one sandbox path.
    """
    folders = [Mount(Path("/proc"), "/proc"), *(mount for mount in mounts if mount.source.is_dir())]
    places = [(mount.source.resolve(), PurePosixPath(mount.target)) for mount in folders]
    for (outer, at), (inner, also_at) in permutations(places, 2):
        if inner.is_relative_to(outer) and (first := at / inner.relative_to(outer)) != also_at:
            cause = f"without namespaces, {shown(inner)} can't be mounted at both {first} and {also_at}"
            raise InputError(cause, hint="mount folders that don't contain each other")
