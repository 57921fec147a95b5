"""The architectures that images are built for, with their names in OCI, Debian, wheels and conda."""

import os
import platform
from typing import NamedTuple


class Platform(NamedTuple):
    name: str
    architecture: str  # OCI and Debian
    machine: str  # uname and wheels
    conda_subdir: str

    def __str__(self) -> str:
        return self.name


AMD64 = Platform("linux/amd64", "amd64", "x86_64", "linux-64")
ARM64 = Platform("linux/arm64", "arm64", "aarch64", "linux-aarch64")
PLATFORMS = {platform.name: platform for platform in (AMD64, ARM64)}


def host_platform() -> Platform:
    return ARM64 if platform.machine() in ("aarch64", "arm64") else AMD64


def default_jobs() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
