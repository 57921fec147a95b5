"""What an audit gives."""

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
    """By absolute path, for every library and program that has GPU code."""
    cuda: str | None = None
    """The version of the CUDA runtime that the image's GPU code uses, if it can be told."""
    unloadable: tuple[str, ...] = ()
    """Those of `kernels` that the loader will refuse."""
    lost_gpu_code: tuple[str, ...] = ()
    """The files that can't be loaded and are all that their packages have for GPUs."""
    glibc: tuple[int, ...] = ()
    network_parts: tuple[str, ...] = ()
    unopened: tuple[str, ...] = ()
    """The NVIDIA libraries that its GPU code opens by name, can't do without, and won't find."""

    @property
    def libraries(self) -> list[Library]:
        """Those whose code a GPU will be given."""
        return libraries_of({path: kernels for path, kernels in self.kernels.items() if path not in self.unloadable})

    @property
    def errors(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity == "error"]

    def as_json(self) -> dict[str, Any]:
        return {
            "findings": [finding.as_json() for finding in self.findings],
            "kernels": {path: library.as_json() for path, library in self.kernels.items()},
        }
