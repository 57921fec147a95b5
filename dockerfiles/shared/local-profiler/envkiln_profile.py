#!/usr/bin/env python3
"""Profile a Python job and its children, writing collapsed stacks and a flame graph every period."""

# py-spy writes only when it stops, so the follower runs it in short takes and adds them up. With --pid,
# this process is the follower. With a command, it only stands in for the job, and the follower is a
# process of its own, so that nothing that goes wrong in profiling can reach the job.
#
# This runs on the image's Python, which may be as old as 3.6.

import argparse
import collections
import contextlib
import math
import os
import re
import resource
import select
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Callable, Counter, Deque, List, Optional, Set, Tuple

# PYTHONSAFEPATH, which a job may set, keeps a script's own folder off the path.
sys.path.insert(0, os.path.dirname(os.path.realpath(__file__)))

import flamegraph

STARTUP_HOOK_FOLDER = Path(__file__).resolve().parent / "startup"

# py-spy tries a new process for a moment only, and does not notice an exec. The next take finds both.
LONGEST_TAKE_SECONDS = 10.0
RETRY_SECONDS = 0.5
POLL_SECONDS = 0.05
PY_SPY_STOP_SECONDS = 10
FOLLOWER_STOP_SECONDS = 20

STOP_SIGNALS = {signal.SIGHUP, signal.SIGINT, signal.SIGTERM}
TERMINAL_SIGNALS = {signal.SIGINT, signal.SIGQUIT, signal.SIGWINCH}
FORWARDED_SIGNALS = STOP_SIGNALS | TERMINAL_SIGNALS | {signal.SIGUSR1, signal.SIGUSR2, signal.SIGALRM}

# From the kernel's headers.
CAP_SYS_PTRACE = 19
PR_SET_PTRACER = 0x59616D61
SI_KERNEL = 0x80

# py-spy starts a stack with `process 12:"COMMAND LINE"` frames and escapes nothing, so the closing
# quote is told by what follows it: another process, a function, or the count.
PROCESS_FRAME = re.compile(
    r'(?:^|(?<=;))(process \d+):".*?"(?=;process \d+:"|;[^\s;"]+ \(| \d+$)', re.DOTALL | re.MULTILINE
)
COUNTED_STACK = re.compile(r"^(.+) (\d+)$", re.MULTILINE)


class ProfilerError(Exception):
    """Profiling cannot go on."""


class TakeFailed(Exception):
    """One run of py-spy gave nothing; the next may do better."""


def warn(message: object) -> None:
    with contextlib.suppress(OSError):
        print(f"envkiln-profile: {message}", file=sys.stderr, flush=True)


# The process being profiled, and the right to read it


class Target:
    def __init__(self, pid: int) -> None:
        self.pid = pid
        self._started = self._start_time()

    def is_running(self) -> bool:
        # The start time tells the target from a later process that is given the same id.
        return self._started is not None and self._start_time() == self._started

    def denies_access(self) -> bool:
        """Opening a process's memory takes the same rights as py-spy needs, and does not disturb it."""
        try:
            open(f"/proc/{self.pid}/mem", "rb").close()
        except OSError as error:
            return isinstance(error, PermissionError) and self.is_running()
        return False

    def _start_time(self) -> Optional[bytes]:
        try:
            fields_after_name = Path(f"/proc/{self.pid}/stat").read_bytes().rpartition(b")")[2].split()
        except OSError:
            return None
        state, start_time = fields_after_name[0], fields_after_name[19]
        return None if state in (b"Z", b"X") else start_time


def yama_scope() -> int:
    try:
        return int(Path("/proc/sys/kernel/yama/ptrace_scope").read_text())
    except OSError:
        return 0


def has_ptrace_capability() -> bool:
    effective = Path("/proc/self/status").read_bytes().partition(b"\nCapEff:")[2].split()[0]
    return bool(int(effective, 16) >> CAP_SYS_PTRACE & 1)


def ptrace_advice(pid: int) -> str:
    here = {
        0: "Yama restricts nothing here, so the process is another user's, is not dumpable, or is confined",
        1: "Yama's ptrace_scope is 1 here, so a job that is already running takes CAP_SYS_PTRACE",
        2: "Yama's ptrace_scope is 2 here, so any job takes CAP_SYS_PTRACE",
    }.get(yama_scope(), "Yama's ptrace_scope is 3 here, which forbids ptrace until the host restarts")
    return f"""no ptrace rights over process {pid}
hint: {here}. Ways to get the rights:
  launch      start the job under the profiler: envkiln-profile -- python train.py (ptrace_scope 0 or 1)
  Docker      docker run --cap-add SYS_PTRACE, and profile as root
  Kubernetes  securityContext: {{capabilities: {{add: [SYS_PTRACE]}}}} on the container, and profile as root
  Apptainer   launch as above, or use --add-caps CAP_SYS_PTRACE if an administrator has granted it
  the host    sysctl kernel.yama.ptrace_scope=0, and profile as the job's user"""


# Output


class Archive:
    """This run's files in a folder that others write to as well."""

    def __init__(self, folder: Path, keep: int) -> None:
        self.folder = folder
        self._keep = keep
        self._periods = 0
        # Rotation goes by this list and never by a pattern, so it cannot delete what it did not write.
        self._written: Deque[Tuple[Path, Path]] = collections.deque()
        rank = os.environ.get("RANK", "")
        origin = os.uname().nodename + (f"-rank{rank}" if rank.isdigit() else "")
        # Containers can share both a host name and process ids; only chance keeps them apart.
        self._run = re.sub(r"[^A-Za-z0-9_-]", "_", origin) + "-" + os.urandom(4).hex()

    def add(self, stacks: "Counter[str]", started: float, ended: float) -> None:
        self._periods += 1
        name = f"{self._run}-{self._periods:06d}"
        when = time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime(started))
        title = f"{name}: {ended - started:.1f} s from {when}"
        folded, svg = self.folder / f"{name}.folded", self.folder / f"{name}.svg"

        write_atomically(folded, "".join(f"{stack} {count}\n" for stack, count in sorted(stacks.items())))
        self._written.append((folded, svg))
        try:
            write_atomically(svg, flamegraph.render(stacks, title))
        finally:
            self._rotate()

    def _rotate(self) -> None:
        while self._keep and len(self._written) > self._keep:
            for path in self._written.popleft():
                with contextlib.suppress(FileNotFoundError):
                    path.unlink()


def write_atomically(path: Path, text: str) -> None:
    draft = path.with_name(f".{path.name}.part")
    try:
        with draft.open("wb") as file:
            file.write(text.encode())
            file.flush()
            os.fsync(file.fileno())  # Or a node that loses power could keep the name and not the data.
        draft.rename(path)
    except OSError:
        with contextlib.suppress(OSError):
            draft.unlink()
        raise


def parse_stacks(raw: str) -> "Counter[str]":
    """Count py-spy's stacks, less the command lines, which may hold semicolons, newlines and secrets."""
    stacks: Counter[str] = collections.Counter()
    for stack, count in COUNTED_STACK.findall(PROCESS_FRAME.sub(r"\1", raw)):
        stacks[stack] += int(count)
    return stacks


# Sampling


def has_spoken(process: "subprocess.Popen[bytes]") -> bool:
    assert process.stdout
    readable, _, _ = select.select([process.stdout], [], [], 0)
    return bool(readable)


class Follower:
    """Samples a process tree, period after period, until its root ends or a stop signal comes."""

    def __init__(self, target: Target, options: argparse.Namespace) -> None:
        self._target = target
        self._options = options
        self._archive = Archive(options.output, options.keep)
        self._stop_requested = False
        self._warned: Set[str] = set()

    def run(self) -> bool:
        """Return whether anything was written."""
        for number in STOP_SIGNALS:
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # Respect nohup.
                signal.signal(number, self._request_stop)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)

        wrote = False
        while not self._is_over():
            started = time.time()
            stacks = self._sample_period()
            if not stacks:
                continue  # An empty profile would only rotate a useful one away.
            try:
                self._archive.add(stacks, started, time.time())
                wrote = True
            except OSError as error:
                self._warn_once(f"cannot write to {self._archive.folder}: {error.strerror}")
        return wrote

    def _sample_period(self) -> "Counter[str]":
        stacks: Counter[str] = collections.Counter()
        failure = None
        deadline = time.monotonic() + self._options.period
        while time.monotonic() < deadline and not self._is_over():
            try:
                stacks += self._take(min(deadline - time.monotonic(), LONGEST_TAKE_SECONDS))
            except TakeFailed as error:
                failure = str(error)
                # py-spy reports missing rights as "No python processes found".
                if not stacks and self._target.denies_access():
                    raise ProfilerError(ptrace_advice(self._target.pid)) from None
                self._wait(RETRY_SECONDS)
        if failure and not stacks and not self._is_over():
            self._warn_once(f"no samples in this period, still trying: {failure}")
        return stacks

    def _take(self, seconds: float) -> "Counter[str]":
        try:
            self._archive.folder.mkdir(parents=True, exist_ok=True)
            # Nameless, so that SIGKILL leaves nothing behind; here, since /tmp may be read-only.
            raw = tempfile.TemporaryFile(prefix=".", dir=str(self._archive.folder))  # noqa: SIM115
        except OSError as error:
            raise TakeFailed(f"cannot write to {self._archive.folder}: {error.strerror}") from None

        with raw, self._start_py_spy(raw.fileno(), seconds) as py_spy:
            # py-spy says nothing until it has attached. Timing the take from there means that a slow
            # attach cannot use up every take.
            self._wait(math.inf, until=lambda: has_spoken(py_spy))
            self._wait(seconds, until=lambda: py_spy.poll() is not None)
            py_spy.send_signal(signal.SIGINT)
            try:
                log, _ = py_spy.communicate(timeout=PY_SPY_STOP_SECONDS)
            except subprocess.TimeoutExpired:
                py_spy.kill()
                raise TakeFailed("py-spy did not stop when asked") from None
            if py_spy.returncode != 0:
                reason = re.search(r"^(?:Error|Permission).*", log.decode(errors="replace"), re.MULTILINE)
                raise TakeFailed(f"py-spy: {reason.group() if reason else f'status {py_spy.returncode}'}")
            return parse_stacks(raw.read().decode(errors="replace"))

    def _start_py_spy(self, output_fd: int, seconds: float) -> "subprocess.Popen[bytes]":
        command = [
            "py-spy",
            "record",
            f"--pid={self._target.pid}",
            "--subprocesses",
            "--nonblocking",  # Pausing one rank would stall every rank that waits for it.
            f"--rate={self._options.rate}",
            f"--duration={math.ceil(seconds) + 1}",  # Only reached if this process is killed.
            "--format=raw",
            f"--output=/proc/self/fd/{output_fd}",
            *(["--idle"] if self._options.idle else []),
        ]
        try:
            return subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                pass_fds=[output_fd],
                env=dict(os.environ, RUST_LOG="off"),  # The job's setting could fill the pipe.
                start_new_session=True,  # A signal to our group must not kill it before it has written.
            )
        except FileNotFoundError:
            raise ProfilerError("py-spy is not on PATH\nhint: install py-spy from conda-forge or PyPI") from None
        except OSError as error:
            raise TakeFailed(f"cannot run py-spy: {error.strerror}") from None

    def _wait(self, seconds: float, until: Callable[[], bool] = lambda: False) -> None:
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline and not until() and not self._is_over():
            time.sleep(POLL_SECONDS)

    def _is_over(self) -> bool:
        return self._stop_requested or not self._target.is_running()

    def _request_stop(self, *_: object) -> None:
        self._stop_requested = True

    def _warn_once(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            warn(message)


def follow(target: Target, options: argparse.Namespace) -> int:
    try:
        if Follower(target, options).run():
            return 0
        warn("no profile was written\nhint: was Python running? Waiting threads count only with --idle")
    except ProfilerError as error:
        warn(error)
    return 1


# Standing in for a job


def launch(options: argparse.Namespace) -> int:
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # If it came ignored, the job's status would be lost.
    # Blocked from before the job exists, and read with sigwaitinfo: none is missed.
    inherited_mask = signal.pthread_sigmask(signal.SIG_BLOCK, FORWARDED_SIGNALS | {signal.SIGCHLD})
    admit_profiler = prepare_for_yama()

    def before_exec() -> None:
        admit_profiler()
        signal.pthread_sigmask(signal.SIG_SETMASK, inherited_mask)

    try:
        # MPI launchers talk to a rank through descriptors that it inherits.
        job = subprocess.Popen(options.command, close_fds=False, preexec_fn=before_exec)
    except OSError as error:
        warn(f"cannot run {options.command[0]}: {error.strerror}")
        return 127 if isinstance(error, FileNotFoundError) else 126

    follower = fork_follower(Target(job.pid), options)
    status, follower = forward_signals_until_exit(job.pid, follower)
    if follower:
        stop_follower(follower)
    return end_like(status)


def prepare_for_yama() -> Callable[[], object]:
    """Arrange for the job's Python processes to admit py-spy; return what the job calls before its exec.

    At ptrace_scope 1 a process may be read by its ancestors, which a fresh py-spy never is, and by the
    descendants of one process that it names. That choice survives exec but not fork, hence the hook.
    """
    if yama_scope() != 1 or has_ptrace_capability():
        return lambda: None
    try:
        import ctypes

        prctl, profiler = ctypes.CDLL(None).prctl, ctypes.c_ulong(os.getpid())
    except (ImportError, OSError):
        return lambda: None
    os.environ["ENVKILN_PROFILER_PID"] = str(os.getpid())
    python_path = [str(STARTUP_HOOK_FOLDER), os.environ.get("PYTHONPATH")]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, python_path))
    return lambda: prctl(PR_SET_PTRACER, profiler)


def fork_follower(target: Target, options: argparse.Namespace) -> Optional[int]:
    try:
        pid = os.fork()
    except OSError as error:
        warn(f"the job runs unprofiled: {error.strerror}")
        return None
    if pid:
        return pid
    try:
        os.setsid()  # Outlive a kill of the job's process group, to write the last period.
        follow(target, options)
    except Exception:
        sys.excepthook(*sys.exc_info())
    finally:
        os._exit(0)


def forward_signals_until_exit(job: int, follower: Optional[int]) -> Tuple[int, Optional[int]]:
    """Return the job's wait status, and the follower's id unless it has ended already."""
    while True:
        received = signal.sigwaitinfo(FORWARDED_SIGNALS | {signal.SIGCHLD})
        if received.si_signo != signal.SIGCHLD:
            with contextlib.suppress(OSError):
                # A terminal signals the whole group, and a second Ctrl-C would cut a checkpoint short.
                from_terminal = received.si_code == SI_KERNEL and received.si_signo in TERMINAL_SIGNALS
                if not (from_terminal and os.getpgid(job) == os.getpgrp()):
                    os.kill(job, received.si_signo)
            continue
        # Any child, because a container's first process inherits the orphans.
        for pid, status in iter(lambda: os.waitpid(-1, os.WNOHANG), (0, 0)):
            if pid == job:
                return status, follower
            if pid == follower:
                follower = None


def stop_follower(pid: int) -> None:
    """Wait for the last period to be written, since a container ends with its first process."""
    os.kill(pid, signal.SIGTERM)
    deadline = time.monotonic() + FOLLOWER_STOP_SECONDS
    while os.waitpid(pid, os.WNOHANG) == (0, 0):
        if time.monotonic() > deadline:
            warn("gave up waiting for the last period to be written")
            os.kill(pid, signal.SIGKILL)
            return
        time.sleep(POLL_SECONDS)


def end_like(status: int) -> int:
    """Die of the signal that the job died of, or return the exit code that stands for its end."""
    if os.WIFEXITED(status):
        return os.WEXITSTATUS(status)
    number = os.WTERMSIG(status)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # Our core file could replace the job's.
    if number != signal.SIGKILL:
        signal.signal(number, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {number})
    os.kill(os.getpid(), number)
    return 128 + number  # A container's first process cannot kill itself.


# The command line


def whole_number(least: int, most: float = math.inf) -> Callable[[str], int]:
    def convert(text: str) -> int:
        with contextlib.suppress(ValueError):
            if least <= int(text) <= most:
                return int(text)
        bounds = f"of {least} or more" if most == math.inf else f"from {least} to {most}"
        raise argparse.ArgumentTypeError(f"expected a whole number {bounds}, not {text!r}")

    return convert


def parse_options(arguments: List[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="envkiln-profile",
        usage="%(prog)s [options] -- COMMAND [ARGUMENT ...]\n       %(prog)s [options] --pid PID",
        description=__doc__,
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("--pid", type=whole_number(1), help="follow a process that is already running")
    add("--output", type=Path, default="profiles", metavar="DIR", help="where to write (default: profiles)")
    add("--period", type=whole_number(1, 86400), default=60, metavar="SECONDS", help="how often (default: 60)")
    add("--keep", type=whole_number(0), default=60, metavar="N", help="periods kept, 0 for all (default: 60)")
    add("--rate", type=whole_number(1, 1000), default=25, metavar="HZ", help="samples a second (default: 25)")
    add("--idle", action="store_true", help="count waiting threads too")

    separator = arguments.index("--") if "--" in arguments else len(arguments)
    options, unknown = parser.parse_known_args(arguments[:separator])
    options.command = arguments[separator + 1 :]
    if unknown:
        parser.error(f"unrecognized arguments: {' '.join(unknown)}\nhint: the job's command goes after --")
    if bool(options.command) == bool(options.pid):
        parser.error("give either a command after -- or --pid")
    if options.pid and not Target(options.pid).is_running():
        parser.error(f"argument --pid: no process {options.pid} is running here")
    try:
        options.output.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(prefix=".", dir=str(options.output)).close()
    except OSError as error:
        parser.error(f"argument --output: cannot write to {options.output}: {error.strerror}")
    return options


def main() -> int:
    options = parse_options(sys.argv[1:])
    return launch(options) if options.command else follow(Target(options.pid), options)


if __name__ == "__main__":
    sys.exit(main())
