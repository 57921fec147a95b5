"""The names of CUDA's own packages and libraries. names.yaml explains each list."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

from envkiln.base.facts import read_facts


@dataclass(frozen=True)
class CudaNames:
    packages: tuple[str, ...]
    driver_libraries: tuple[str, ...]
    toolkit_files: tuple[str, ...]
    optional_kernels: tuple[str, ...]
    opaque_kernels: tuple[str, ...]
    main_kernels: tuple[str, ...]
    pypi_cuda_since: dict[str, dict[str, str]]


@cache
def cuda_names() -> CudaNames:
    return read_facts(Path(__file__).with_suffix(".yaml"), CudaNames)
