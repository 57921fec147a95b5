"""A command that runs in the sandbox, as seen from outside."""

import os
import re
import subprocess
from contextlib import suppress
from dataclasses import dataclass

from envkiln.sandbox.kernel.processes import descendants, status_fields
from envkiln.sandbox.translation.settings import WAS_REFUSED_A_PORT

GRACE_SECONDS = 10
"""How long Docker waits after the stop signal. Kubernetes waits longer."""


@dataclass(frozen=True)
class RunningCommand:
    process: subprocess.Popen[bytes]
    info: int
    """The descriptor of the file in which the sandbox describes itself."""

    @property
    def pid(self) -> int | None:
        """The host's number for the sandbox's first process. It is None before the start and after the end."""
        found = re.search(rb'"child-pid": (\d+)\D', self._report)
        return int(found[1]) if found and self.process.poll() is None else None

    @property
    def lacks_a_network(self) -> bool:
        """Whether a sandbox that only imitates a network has refused the command a port."""
        return WAS_REFUSED_A_PORT in self._report

    @property
    def asked_addresses(self) -> dict[tuple[str, str], str]:
        """In such a sandbox, the address that each server asked for, by the address and the port that it has."""
        found = re.findall(r'"bound": "(\S+) as (\S+) (\d+)"', self._report.decode())
        return {(given, f"{port}/tcp"): asked for asked, given, port in found}

    @property
    def _report(self) -> bytes:
        return os.pread(self.info, os.fstat(self.info).st_size, 0)

    def processor_ticks(self) -> int:
        """Return how much processor time the sandbox's living processes have used."""
        return sum(int(ticks) for pid in descendants(self.process.pid) for ticks in status_fields(pid)[11:15])

    def wait(self, seconds: float | None) -> int | None:
        """Return the exit status, as a shell would give it, or None if the command still runs."""
        try:
            status = self.process.wait(seconds)
        except subprocess.TimeoutExpired:
            return None
        return status if status >= 0 else 128 - status

    def stop(self, signal: int) -> bool:
        """Send the signal to the first process, and return whether the command ends in the grace period."""
        if pid := self.pid:
            with suppress(ProcessLookupError):
                os.kill(pid, signal)
        return self.wait(GRACE_SECONDS if pid else 0) is not None
