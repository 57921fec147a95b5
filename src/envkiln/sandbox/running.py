"""A handle on a command that is running in a sandbox."""

import os
import re
import subprocess
from contextlib import suppress
from dataclasses import dataclass

from envkiln.sandbox.kernel.processes import descendants, status_fields
from envkiln.sandbox.translation.settings import WAS_REFUSED_A_PORT

GRACE_SECONDS = 10
"""The time that Docker allows a container to exit after the stop signal. Kubernetes allows more."""


@dataclass(frozen=True)
class RunningCommand:
    process: subprocess.Popen[bytes]
    info: int
    """The descriptor of the file in which the sandbox reports its first process's id and its ports."""

    @property
    def pid(self) -> int | None:
        """The host's id for the sandbox's first process, or None if that process has not started or has exited."""
        found = re.search(rb'"child-pid": (\d+)\D', self._report)
        return int(found[1]) if found and self.process.poll() is None else None

    @property
    def lacks_a_network(self) -> bool:
        """Whether the command couldn't bind a port because the sandbox only emulates a network."""
        return WAS_REFUSED_A_PORT in self._report

    @property
    def asked_addresses(self) -> dict[tuple[str, str], str]:
        """In an emulated network, a map from each server's real (address, port) to the address that it requested."""
        found = re.findall(r'"bound": "(\S+) as (\S+) (\d+)"', self._report.decode())
        return {(given, f"{port}/tcp"): asked for asked, given, port in found}

    @property
    def _report(self) -> bytes:
        return os.pread(self.info, os.fstat(self.info).st_size, 0)

    def processor_ticks(self) -> int:
        """Return the CPU time, in clock ticks, that the sandbox's running processes have used."""
        return sum(int(ticks) for pid in descendants(self.process.pid) for ticks in status_fields(pid)[11:15])

    def wait(self, seconds: float | None) -> int | None:
        """Wait up to `seconds`. Return the exit status (128 + N for signal N), or None if the command still runs."""
        try:
            status = self.process.wait(seconds)
        except subprocess.TimeoutExpired:
            return None
        return status if status >= 0 else 128 - status

    def stop(self, signal: int) -> bool:
        """Send `signal` to the sandbox's first process, and return whether the command exits within the
        grace period.
        """
        if pid := self.pid:
            with suppress(ProcessLookupError):
                os.kill(pid, signal)
        return self.wait(GRACE_SECONDS if pid else 0) is not None
