"""A command that runs in the sandbox, as seen from outside."""

import os
import re
import subprocess
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

GRACE_SECONDS = 10
"""How long Docker waits after the stop signal. Kubernetes waits longer."""


@dataclass(frozen=True)
class RunningCommand:
    bubblewrap: subprocess.Popen[bytes]
    info: int
    """The descriptor of the file in which bubblewrap describes the sandbox."""

    @property
    def pid(self) -> int | None:
        """The host's number for the sandbox's PID 1. It is None before the start and after the end."""
        found = re.search(rb'"child-pid": (\d+)\D', os.pread(self.info, 4096, 0))
        return int(found[1]) if found and self.bubblewrap.poll() is None else None

    def processor_ticks(self) -> int:
        """Return how much processor time the sandbox's living processes have used."""
        ticks = 0
        with suppress(OSError):
            for path in Path(f"/proc/{self.pid}/root/proc").glob("[0-9]*/stat"):
                ticks += sum(map(int, path.read_bytes().rpartition(b")")[2].split()[11:15]))
        return ticks

    def wait(self, seconds: float | None) -> int | None:
        """Return the exit status, as a shell would give it, or None if the command still runs."""
        try:
            status = self.bubblewrap.wait(seconds)
        except subprocess.TimeoutExpired:
            return None
        return status if status >= 0 else 128 - status

    def stop(self, signal: int) -> bool:
        """Send the signal to PID 1, and return whether the command ends in the grace period."""
        if pid := self.pid:
            with suppress(ProcessLookupError):
                os.kill(pid, signal)
        return self.wait(GRACE_SECONDS if pid else 0) is not None
