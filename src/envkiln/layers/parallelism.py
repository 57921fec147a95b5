"""Estimates how many compiler processes this host can run concurrently."""

import math
import re
from collections.abc import Iterator
from pathlib import Path

BYTES_PER_JOB = 2 << 30
"""The approximate memory needed to compile a C++ file that includes PyTorch's headers."""
_KILLED = 128 + 9
_OUT_OF_MEMORY = re.compile(
    r"Killed signal terminated program|internal compiler error: Killed|died due to signal 9|\] Killed$|Error 137$"
    r"|virtual memory exhausted|out of memory allocating|^Killed$",
    re.MULTILINE,
)


def affordable_jobs(cores: int, system: Path = Path("/")) -> int:
    """Return how many compile jobs fit the cores and free memory of the host and of each cgroup that we are in."""
    available = re.search(r"MemAvailable:\s+(\d+) kB", (system / "proc/meminfo").read_text())
    limits = [cores, int(available[1]) * 1024 // BYTES_PER_JOB if available else cores]
    for group in _cgroups(system):
        for limit in ("memory.max", "memory.limit_in_bytes"):
            if memory := _numbers(group / limit):
                held = re.search(r"^(?:anon|rss) (\d+)", (group / "memory.stat").read_text(), re.MULTILINE)
                limits.append((memory[0] - int(held[1] if held else 0)) // BYTES_PER_JOB)
        quota = _numbers(group / "cpu.max") or _numbers(group / "cpu.cfs_quota_us") + _numbers(
            group / "cpu.cfs_period_us"
        )
        if len(quota) == 2:
            limits.append(math.ceil(quota[0] / quota[1]))
    return max(1, min(limits))


def ran_out_of_memory(status: int, log: str) -> bool:
    return status == _KILLED or bool(_OUT_OF_MEMORY.search(log))


def _cgroups(system: Path) -> Iterator[Path]:
    for line in (system / "proc/self/cgroup").read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        for group in (Path(path), *Path(path).parents):
            yield system / "sys/fs/cgroup" / controllers / group.relative_to("/")


def _numbers(path: Path) -> list[int]:
    """Return the numbers in a cgroup limit file, or [] if the file is missing or says `max` or -1 (no limit)."""
    words = path.read_text().split() if path.exists() else []
    return [int(word) for word in words] if all(word.isdecimal() for word in words) else []
