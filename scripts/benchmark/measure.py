"""Times work. Memory and disk are measured for the whole machine, to include Docker's daemon."""

import os
import re
import shutil
import statistics
import subprocess
import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path

Figures = dict[str, float]


def measured(work: Callable[[], object], disk: Path, registry: Path) -> Figures:
    """Return the work's time, and its peak memory and disk above the start, without the registry's files."""
    os.sync()
    samples, done = [_in_use(disk, registry)], threading.Event()

    def watch() -> None:
        while not done.wait(0.5):
            samples.append(_in_use(disk, registry))

    threading.Thread(target=watch, daemon=True).start()
    try:
        seconds = median_seconds(work, runs=1)
    finally:
        done.set()
    memory, space = (max(column) - column[0] for column in zip(*samples, strict=True))
    return {"seconds": seconds, "peak memory MB": memory / 1e6, "peak disk MB": space / 1e6}


def medians(runs: Sequence[Figures]) -> Figures:
    seconds = [run["seconds"] for run in runs]
    middles = {figure: statistics.median(run[figure] for run in runs) for figure in runs[0]}
    return middles | {"runs": len(runs), "fastest s": min(seconds), "slowest s": max(seconds)}


def median_seconds(work: Callable[[], object], runs: int = 5) -> float:
    def once() -> float:
        start = time.monotonic()
        work()
        return time.monotonic() - start

    return statistics.median(once() for _ in range(runs))


def _in_use(disk: Path, registry: Path) -> tuple[int, int]:
    (kilobytes,) = re.findall(r"^AnonPages: *(\d+)", Path("/proc/meminfo").read_text(), re.MULTILINE)
    used = shutil.disk_usage(disk).used
    counted = subprocess.run(["du", "-s", "--block-size=1", registry], capture_output=True).stdout
    return int(kilobytes) * 1024, used - int(counted.split()[0])
