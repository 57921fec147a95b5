"""The sandbox that uses bubblewrap to set up namespaces and the kernel's overlay file system."""

import os
import signal
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from envkiln.base.archives.entry import EPOCH
from envkiln.base.platforms import Platform, host_platform
from envkiln.base.process import output_of
from envkiln.sandbox.emulation import launcher
from envkiln.sandbox.interface import HOST_NAME, HOSTS, Mount, Sandbox, Streams, file_in_memory
from envkiln.sandbox.own_python import supervisor_command
from envkiln.sandbox.running import RunningCommand
from envkiln.sandbox.seccomp import pretending_filter, supervising_filter

_OUR_HOSTS = Mount(Path(), "/etc/hosts", "ro-bind-data")


@dataclass(frozen=True)
class Bubblewrap:
    program: Path
    has_namespaces = True

    def describe(self) -> str:
        return f"namespaces, with {output_of([self.program, '--version']).strip()}"

    def describe_emulation(self, platform: Platform) -> str:
        is_private = launcher(platform, self.program)
        return "run with qemu-user, in a namespace of their own" if is_private else "run with the host's own emulator"

    @contextmanager
    def started(self, sandbox: Sandbox, command: Sequence[str], streams: Streams) -> Iterator[RunningCommand]:
        with ExitStack() as files:
            hosts, info = file_in_memory(HOSTS, files), file_in_memory(b"", files)
            seccomp = file_in_memory(pretending_filter(host_platform(), with_chown=not sandbox.shows_owners), files)
            settings = [word for name, value in sorted(sandbox.env.items()) for word in ("--setenv", name, value)]
            variables = file_in_memory(b"".join(os.fsencode(word) + b"\0" for word in settings), files)
            options = [*_isolation(sandbox), "--args", str(variables), "--info-fd", str(info)]
            options += _file_system(sandbox, hosts)
            if sandbox.building:
                options += ["--seccomp", str(seccomp), "--new-session"]
            with subprocess.Popen(
                [
                    *launcher(sandbox.platform, self.program),
                    *_supervisor(sandbox),
                    self.program,
                    *options,
                    "--",
                    *command,
                ],
                stdin=streams.stdin,
                stdout=streams.stdout,
                stderr=streams.stderr,
                pass_fds=(hosts, variables, info, *([seccomp] if sandbox.building else [])),
                env={},
                umask=0o022,
                process_group=0 if sandbox.building else None,
            ) as process:
                try:
                    yield RunningCommand(process, info)
                finally:
                    # If only bwrap were killed while it sets up its child, that child would wait forever. So kill the
                    # whole process group.
                    if sandbox.building and process.returncode is None:
                        os.killpg(process.pid, signal.SIGKILL)
                    process.kill()


def _supervisor(sandbox: Sandbox) -> list[str]:
    if not sandbox.shows_owners:
        return []
    program, gids = supervising_filter(host_platform(), sandbox.uid), ",".join(map(str, [sandbox.gid, *sandbox.groups]))
    settings = [program.hex(), sandbox.root, sandbox.uid, gids, EPOCH, sandbox.links_file or ""]
    return [*supervisor_command("owners"), *map(str, settings)]


def _isolation(sandbox: Sandbox) -> Iterator[str]:
    yield from ("--unshare-user", "--unshare-ipc", "--unshare-pid", "--unshare-uts")
    yield from ("--die-with-parent", "--hostname", HOST_NAME)
    yield from ("--uid", str(sandbox.uid), "--gid", str(sandbox.gid))
    yield from ("--cap-drop" if sandbox.uid else "--cap-add", "ALL")
    if not sandbox.network:
        yield "--unshare-net"
    # Outside a build, /sys comes from the host, and a JVM fails if /proc and /sys name the cgroups differently. So only
    # a build gets its own cgroup namespace.
    if sandbox.building:
        yield "--unshare-cgroup-try"
    if sandbox.stop_signal:
        yield "--as-pid-1"


def _file_system(sandbox: Sandbox, hosts: int) -> Iterator[str]:
    yield from ("--overlay-src", str(sandbox.root))
    if sandbox.changes:
        (work := sandbox.changes.with_suffix(".work")).mkdir(exist_ok=True)
        yield from ("--overlay", str(sandbox.changes), str(work), "/")
    else:
        yield from ("--tmp-overlay", "/")
    yield from ("--proc", "/proc", "--dev", "/dev")
    for mount in sandbox.all_mounts(_OUR_HOSTS):
        if mount is _OUR_HOSTS:
            yield from ("--perms", "0644", f"--{mount.kind}", str(hosts), mount.target)
        else:
            yield from (f"--{mount.kind}", str(mount.source.absolute()), mount.target)
    yield from ("--chdir", sandbox.workdir)
