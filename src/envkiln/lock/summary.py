"""Summarises a lock for the output of `envkiln lock`: frameworks, CUDA, size and held-back packages."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from envkiln.base.formatting import counted, size_text
from envkiln.base.versions import numbers
from envkiln.cuda.packages import CONDA_VERSION_PACKAGES, local_version_cuda, runtime_wheel_cuda
from envkiln.model.facts import framework_of, frameworks
from envkiln.model.lock import BASE_IMAGE, Lock
from envkiln.spec.cell import Cell


class SummaryEntry(NamedTuple):
    name: str
    version: str
    origin: str

    def __str__(self) -> str:
        return f"{self.name} {self.version} from {self.origin}"


class LockSummary(NamedTuple):
    frameworks: list[SummaryEntry]
    cuda: SummaryEntry | None
    packages: int
    download_size: int
    held_back: tuple[str, ...]

    def headline(self) -> str:
        size = f"{counted(self.packages, 'package')}, {size_text(self.download_size)} to download"
        return "; ".join([*map(str, self.frameworks), str(self.cuda or "no CUDA"), size])

    def as_json(self) -> dict[str, Any]:
        return self._asdict() | {
            "frameworks": [one._asdict() for one in self.frameworks],
            "cuda": self.cuda and self.cuda._asdict(),
        }


def summary_of(cell: Cell, lock: Lock) -> LockSummary:
    found = [SummaryEntry(one.name, one.version, "the base") for one in lock.provided if one.by == BASE_IMAGE]
    found += (SummaryEntry(wheel.name, wheel.version, _wheel_origin(wheel.version, wheel.asked)) for wheel in lock.pypi)
    conda_names = {known.conda for known in frameworks().values()}
    from_conda = [SummaryEntry(one.name, one.version, one.channel) for one in lock.conda if one.name in conda_names]
    return LockSummary(
        frameworks=[*from_conda, *(one for one in found if framework_of(one.name))],
        cuda=next(_cudas(cell, lock, found), None),
        packages=len(lock.debian) + len(lock.conda) + len(lock.conda_cli) + len(lock.pypi) + len(lock.sources),
        download_size=sum(pin.size or 0 for pin in lock.inputs),
        held_back=lock.basis.held_back if lock.basis else (),
    )


def _wheel_origin(version: str, asked: str) -> str:
    return "its address" if asked else "its own index" if "+" in version else "PyPI"


def _cudas(cell: Cell, lock: Lock, distributions: list[SummaryEntry]) -> Iterator[SummaryEntry]:
    """Yield the CUDA versions in a lock with their origins, starting with the one that a framework's wheels load."""
    runtimes = [
        SummaryEntry("CUDA", cuda, one.origin)
        for one in distributions
        if (cuda := runtime_wheel_cuda(one.name, one.version))
    ]
    yield from sorted(runtimes, key=lambda runtime: numbers(runtime.version), reverse=True)
    for one in distributions:
        if framework_of(one.name) and (cuda := local_version_cuda(one.version.partition("+")[2])):
            yield SummaryEntry("CUDA", cuda, one.origin)
    yield from (
        SummaryEntry("CUDA", one.version, one.channel) for one in lock.conda if one.name in CONDA_VERSION_PACKAGES
    )
    if cell.cuda and lock.os == BASE_IMAGE:
        yield SummaryEntry("CUDA", cell.cuda, "the base")
