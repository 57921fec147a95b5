"""The result of an audit."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from envkiln.cuda.fit import Library, libraries_of
from envkiln.cuda.kernels import Kernels
from envkiln.model.findings import Finding


@dataclass(frozen=True)
class Audit:
    findings: tuple[Finding, ...]
    kernels: Mapping[str, Kernels]
    """The GPU code of every library and program that has any, by absolute path."""
    cuda: str | None = None
    """The version of the CUDA runtime that the image's GPU code uses, or None if it is unknown."""
    unloadable: tuple[str, ...] = ()
    """The paths in `kernels` that the loader will refuse to load."""
    lost_gpu_code: tuple[str, ...] = ()
    """The files that can't be loaded, and whose packages have no other GPU code that loads."""
    glibc: tuple[int, ...] = ()
    network_parts: tuple[str, ...] = ()
    unopened: tuple[str, ...] = ()
    """The essential NVIDIA libraries that the image's GPU code opens by name and won't find."""

    @property
    def libraries(self) -> list[Library]:
        """Return the libraries that contain GPU code and can be loaded."""
        return libraries_of({path: kernels for path, kernels in self.kernels.items() if path not in self.unloadable})

    @property
    def errors(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity == "error"]

    def as_json(self) -> dict[str, Any]:
        return {
            "findings": [finding.as_json() for finding in self.findings],
            "kernels": {path: library.as_json() for path, library in self.kernels.items()},
        }
