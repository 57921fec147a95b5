"""Starts an image's own command as PID 1, waits for its port, and asks it to stop."""

import os
import re
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import IO, Literal, NamedTuple

from envkiln.base import shipped
from envkiln.base.archives.trees import resolved
from envkiln.base.errors import InputError
from envkiln.cuda.driver import DRIVER_PROGRAMS
from envkiln.cuda.variables import declared_cuda
from envkiln.image.oci import Image
from envkiln.image.unpacked import Root
from envkiln.judge.testing.failure import NEEDS_A_NETWORK, lacks_ipv6, lacks_the_driver
from envkiln.sandbox.container import container, own_command, stop_signal
from envkiln.sandbox.gpu import gpu_mounts, with_gpus
from envkiln.sandbox.interface import Sandbox
from envkiln.sandbox.ports import connect, listeners, of_an_imitated_network
from envkiln.sandbox.running import GRACE_SECONDS, RunningCommand
from envkiln.spec.cell import Cell
from envkiln.spec.language.document import Text
from envkiln.store.cache import Cache

SECONDS_TO_START = 4
SECONDS_TO_ANSWER = 120
_SECONDS_WHILE_BUSY = 30
_IDLE_TICKS = 5
_SECONDS_ON_LOOPBACK = 5
"""The seconds to wait for a server that listens only on loopback.

It may bind there first, to see that the port is free.
"""
_STARTS, _STOPS = "its command starts", "its command stops"
_LINES_SHOWN = 12
_NOT_STARTED = re.compile(r"\A(bwrap|sandbox): |^\[FATAL tini ", re.MULTILINE)
_CODE_IS_MISSING = re.compile(r"^(ModuleNotFound|Import|Syntax)Error: |: No module named|ould not import", re.MULTILINE)
_CANT_RUN = (126, 127, 128 + signal.SIGILL, 128 + signal.SIGSEGV)
_MOST_REFUSALS = 5


class StartResult(NamedTuple):
    name: str
    status: Literal["passed", "failed", "not checked"]
    message: str = ""


_NOT_PID_1 = StartResult(_STOPS, "not checked", "without namespaces it is not PID 1, which treats signals differently")


@dataclass(frozen=True)
class Expectations:
    """The requirements on an image's default command besides starting, such as answering on a port.

    The defaults are for an image that doesn't belong to a cell.
    """

    is_users_own: bool = False
    ports: tuple[str, ...] = ()
    """The command's ports, of which at least one must answer."""
    must_stop: bool = False


def expectations_of(cell: Cell) -> Expectations:
    """Return what `envkiln test` requires of the cell's default command, such as answering on a port.

    Wait for a port only if the user wrote the command, because a feature's server needs its ML platform around it.
    """

    def is_own(text: object) -> bool:
        return isinstance(text, Text) and not text.origin.file.is_relative_to(shipped.EDITIONS)

    spec = cell.spec
    has_own_command = any(
        is_own(word) and not cell.inherits(word) for word in (*(spec.entrypoint or ()), *spec.command)
    )
    ports = tuple(map(str, spec.ports)) if has_own_command and any(map(is_own, spec.ports)) else ()
    return Expectations(has_own_command, ports, must_stop=cell.rules.ordinary_system is not None)


def check_start(image: Image, root: Root, expected: Expectations, cache: Cache) -> Iterator[StartResult]:
    if not (command := own_command(image)):
        return
    if not gpu_mounts() and any(word in DRIVER_PROGRAMS for word in command):
        yield StartResult(_STARTS, "not checked", "this host has no NVIDIA GPU for this job")
        return
    try:
        sandbox = _sandbox(image, root, cache)
    except InputError as error:
        yield StartResult(_STARTS, "failed", error.cause)
        return
    with (
        tempfile.TemporaryFile("a+b") as output,
        sandbox.started(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output) as running,
    ):
        is_private = sandbox.kind.has_namespaces
        result = _answer(running, expected.ports, is_private) if expected.ports else _start(running, output, expected)
        may_need_a_gpu = declared_cuda(image.env) and not gpu_mounts() and running.wait(0) is not None
        if result.status == "passed":
            yield result
            if expected.must_stop and running.wait(0) is None:
                yield _stopped(running, stop_signal(image)) if is_private else _NOT_PID_1
        elif may_need_a_gpu and lacks_the_driver(_tail(output)):
            yield StartResult(_STARTS, "not checked", "it needs NVIDIA's driver, and this host has no GPU")
        elif not is_private and (running.lacks_a_network or lacks_ipv6(_tail(output))):
            yield StartResult(_STARTS, "not checked", f"{NEEDS_A_NETWORK}\n{_tail(output)}")
        else:
            yield result._replace(message=f"{result.message}\n{_tail(output)}".strip())


def _sandbox(image: Image, root: Root, cache: Cache) -> Sandbox:
    sandbox = container(image, root, cache)
    sandbox = with_gpus(sandbox, cache) if declared_cuda(image.env) and gpu_mounts() else sandbox
    # Docker creates a missing working folder. The sandbox doesn't, so use /tmp instead.
    exists = sandbox.workdir == "/" or resolved(sandbox.workdir, root.tree) in root.tree
    return replace(sandbox, workdir=sandbox.workdir if exists else "/tmp", stop_signal=stop_signal(image))


def _start(running: RunningCommand, output: IO[bytes], expected: Expectations) -> StartResult:
    """Check that a command with no ports starts.

    It has no arguments, data or network here, so an ordinary error exit still passes.
    """
    ticks, deadline = 0, time.monotonic() + _SECONDS_WHILE_BUSY
    while (status := running.wait(SECONDS_TO_START)) is None and expected.is_users_own and time.monotonic() < deadline:
        # While the process uses the CPU, it may not have reached a missing import yet. So wait until it is idle.
        before, ticks = ticks, running.processor_ticks()
        if abs(ticks - before) <= _IDLE_TICKS:
            break
    said = _tail(output)
    lacks_code = expected.is_users_own and _CODE_IS_MISSING.search(said)
    if status and (status in _CANT_RUN or lacks_code or _NOT_STARTED.search(said)):
        return _failed(f"it ended with status {status}")
    if status and "can't open file" in said:
        return StartResult(_STARTS, "not checked", "its script is not in the image, so it must be mounted at run time")
    return StartResult(_STARTS, "passed")


def _answer(running: RunningCommand, ports: tuple[str, ...], is_private: bool) -> StartResult:
    """Check that the command accepts a connection on one of its ports.

    Listening is not enough, since a server such as gunicorn listens before it loads its application.
    """
    named, deadline = " or ".join(ports), time.monotonic() + SECONDS_TO_ANSWER
    connected, refusals, local_since = set[str](), 0, None
    while (status := running.wait(0.1)) is None:
        found = list(listeners(pid)) if (pid := running.pid) else []
        found = found if is_private else list(of_an_imitated_network(found, running.asked_addresses))
        reachable = [one for one in found if one.port in ports and not one.is_local]
        if any(one.port.endswith("udp") or (one.port in connected and not one.unaccepted) for one in reachable):
            return StartResult(_STARTS, "passed")
        connected = {one.port for one in reachable if one.port in connected or (pid and connect(pid, one))}
        if (refusals := refusals + 1 if reachable and not connected else 0) > _MOST_REFUSALS:
            return StartResult(_STARTS, "not checked", f"it listens on {named}, but envkiln can't connect on this host")
        local = next((one for one in found if one.port in ports and not reachable), None)
        local_since = local and (local_since or time.monotonic())
        if local and local_since and time.monotonic() > local_since + _SECONDS_ON_LOOPBACK:
            return _failed(f"it listens only on {local.address}, which other hosts can't reach; bind it to 0.0.0.0")
        if time.monotonic() > deadline:
            others = {one.port for one in found if one.port not in ports and not one.is_local}
            instead = f"; it listens on {', '.join(sorted(others))}, which `ports` doesn't name" if others else ""
            return _failed(f"nothing answered on {named} within {SECONDS_TO_ANSWER} s{instead}")
    return _failed(f"it ended with status {status} before it answered on {named}")


def _failed(cause: str) -> StartResult:
    return StartResult(_STARTS, "failed", cause)


def _stopped(running: RunningCommand, number: int) -> StartResult:
    if running.stop(number):
        return StartResult(_STOPS, "passed")
    name = next((one.name for one in signal.Signals if one == number), f"signal {number}")
    cause = f"it was still running {GRACE_SECONDS} s after {name}, so a runtime would have to kill it"
    return StartResult(_STOPS, "failed", f"{cause}; handle that signal, or name the one that ends it in `stop_signal`")


def _tail(output: IO[bytes]) -> str:
    size = os.fstat(output.fileno()).st_size
    text = os.pread(output.fileno(), 8192, max(size - 8192, 0)).decode(errors="replace")
    return "\n".join(text.strip().splitlines()[-_LINES_SHOWN:])
