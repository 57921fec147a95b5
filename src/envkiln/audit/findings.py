"""What an audit gives."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from envkiln.audit.fatbin import Kernels

Severity = Literal["error", "warning", "note"]
SEVERITIES: tuple[Severity, ...] = ("error", "warning", "note")

IDS = (
    "conda-shadows-system",
    "container-refused",
    "cpu-framework",
    "cuda-mismatch",
    "damaged-elf",
    "driver-in-image",
    "driver-stub",
    "driver-too-old",
    "duplicate-library",
    "file-conflict",
    "gke-paths",
    "gpu-through-ptx",
    "gpu-unsupported",
    "large-layer",
    "missing-library",
    "missing-symbol-version",
    "numpy-abi",
    "nvidia-variable",
    "private-key",
    "ssh-host-key",
    "symlink-loop",
    "too-many-layers",
    "unmet-requirement",
    "wrong-architecture",
)
"""Waivers and scripts depend on these: add, never rename."""


@dataclass(frozen=True)
class Finding:
    id: str
    severity: Severity
    path: str
    """A file in the image; or `ENV NAME`, `layers` or a layer's digest."""
    problem: str
    """What is so, and what will happen."""
    fix: str
    others: tuple[str, ...] = ()
    """More files with the same cause."""

    @property
    def message(self) -> str:
        return f"{self.problem}. Fix: {self.fix}."

    def as_json(self) -> dict[str, str]:
        return {"id": self.id, "severity": self.severity, "path": self.path, "message": self.message}


@dataclass(frozen=True)
class Audit:
    findings: tuple[Finding, ...]
    kernels: Mapping[str, Kernels]
    """By absolute path, for every library and program that has GPU code."""
    cuda: str | None = None
    """The version of the CUDA runtime that the image's GPU code uses, if it can be told."""

    @property
    def errors(self) -> list[Finding]:
        return [each for each in self.findings if each.severity == "error"]

    def as_json(self) -> dict[str, Any]:
        return {
            "findings": [each.as_json() for each in self.findings],
            "kernels": {path: each.as_json() for path, each in self.kernels.items()},
        }


def worst(severities: Sequence[Severity]) -> Severity:
    return min(severities, key=SEVERITIES.index)


def and_more(paths: Sequence[object], noun: str = "file") -> str:
    """The end of a sentence about the first of several."""
    more = len(paths) - 1
    return f" (and {more} more {noun}{'s' * (more > 1)})" if more > 0 else ""
