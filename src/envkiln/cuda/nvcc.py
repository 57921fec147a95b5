"""Says which packages provide nvcc, and how to tell each build system which GPUs to compile for."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from envkiln.base.facts import read_facts
from envkiln.model.lock import Nvcc
from envkiln.model.paths import TOOLCHAIN_PREFIX

BASE_CUDA = "/usr/local/cuda"


@dataclass(frozen=True)
class CondaNvcc:
    since: int
    packages: tuple[str, ...]

    def specs(self, version: str) -> list[str]:
        return [f"cuda-version={version}", *self.packages]


@dataclass(frozen=True)
class DebianNvcc:
    suite: str
    version: str
    packages: tuple[str, ...]


@dataclass(frozen=True)
class NvccPackages:
    conda: CondaNvcc
    debian: dict[int, DebianNvcc]
    """The Debian packages that provide nvcc, by major CUDA version."""


@cache
def nvcc_packages() -> NvccPackages:
    return read_facts(Path(__file__).with_suffix(".yaml"), NvccPackages)


def nvcc_variables(nvcc: Nvcc, targets: Sequence[int]) -> dict[str, str]:
    home = {"base": BASE_CUDA, "conda": TOOLCHAIN_PREFIX, "debian": "/usr"}[nvcc.origin]
    variables = {"CUDA_HOME": home, "CUDACXX": f"{home}/bin/nvcc", **_spellings(targets)}
    if nvcc.gcc:
        compiler = f"/usr/bin/g++-{nvcc.gcc}"
        variables |= {"CC": f"/usr/bin/gcc-{nvcc.gcc}", **dict.fromkeys(("CXX", "CUDAHOSTCXX", "NVCC_CCBIN"), compiler)}
    return variables


def _spellings(targets: Sequence[int]) -> dict[str, str]:
    """Return the variables that tell each build system which GPUs to compile for.

    They request machine code for every target, and PTX for the highest so that later GPUs work too.
    """
    *older, newest = targets
    return {
        "SM": " ".join(map(str, targets)),
        "CUDAARCHS": ";".join([*(f"{sm}-real" for sm in older), str(newest)]),
        "TORCH_CUDA_ARCH_LIST": ";".join(f"{sm // 10}.{sm % 10}" for sm in targets) + "+PTX",
        "TF_CUDA_COMPUTE_CAPABILITIES": ",".join([*(f"sm_{sm}" for sm in older), f"compute_{newest}"]),
        "HOROVOD_BUILD_CUDA_CC_LIST": ",".join(map(str, targets)),
        "NVCC_GENCODE": " ".join(
            [f"-gencode=arch=compute_{sm},code=sm_{sm}" for sm in targets]
            + [f"-gencode=arch=compute_{newest},code=compute_{newest}"]
        ),
    }
