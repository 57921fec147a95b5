"""What a snippet is made from: the release manifest's word on a cell, and the user's options."""

import re
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from envkiln.base.errors import InputError
from envkiln.model.lock import Lock
from envkiln.model.release import RunSettings
from envkiln.ship.snippets.parts.options import LONGEST_NAME, HostMount, WorkloadOptions


@dataclass(frozen=True)
class PublishedCell:
    name: str
    cuda: str | None
    reference: str
    """REPOSITORY@DIGEST, or the cell's name if it was only built here."""
    platforms: tuple[str, ...]
    lock: Lock | None
    """Of the first platform."""
    run: RunSettings
    digests: tuple[str, ...]
    """Of each platform's manifest."""
    loading: str = ""
    """For an image that was only built here, the command that gives it to Docker."""

    @cached_property
    def packages(self) -> dict[str, str]:
        """The versions of Debian's and conda's packages, and of Python distributions, which win."""
        if not (lock := self.lock):
            return {}
        versions = {pin.name: pin.version for pin in lock.debian} | {pin.name: pin.version for pin in lock.conda}
        versions |= {pin.name: pin.version for pin in lock.provided} | {pin.name: pin.version for pin in lock.pypi}
        return versions | {source.name: source.version or "" for source in lock.all_sources}

    def lacks(self, *packages: str) -> bool:
        """Whether it is known to have none of them."""
        return bool(self.lock) and self.packages.keys().isdisjoint(packages)

    def how_to_add(self, feature: str) -> str:
        environment = self.name.partition(":")[0]
        return f"add {feature} to the `features` of {environment}, then build and publish the cell again"


class MountedTree(NamedTuple):
    """Its paths on the host are relative to the current folder."""

    matrix: str
    mounts: tuple[HostMount, ...]


@dataclass(frozen=True)
class Workload:
    cells: tuple[PublishedCell, ...]
    options: WorkloadOptions
    warnings: list[str] = field(default_factory=list)
    tree: MountedTree | None = None

    @property
    def cell(self) -> PublishedCell:
        """For a kind that takes one."""
        (cell,) = self.cells
        return cell

    @property
    def name(self) -> str:
        """One that Kubernetes takes for a job, a service and a host."""
        derived = re.sub(r"[^a-z0-9]+", "-", self.cell.name.lower())
        return self.options.name or (derived if derived[0].isalpha() else f"job-{derived}")[:LONGEST_NAME].rstrip("-")

    @property
    def gpus(self) -> int:
        return self.gpus_of(self.cell)

    def gpus_of(self, cell: PublishedCell) -> int:
        if not cell.cuda:
            return 0
        return 1 if self.options.gpus is None else self.options.gpus

    @property
    def torchrun_size(self) -> dict[str, str]:
        """torchrun reads each of its options from PET_NAME too, so the user's command needs none."""
        return {"PET_NNODES": str(self.options.nodes), "PET_NPROC_PER_NODE": str(max(self.gpus, 1))}

    def require(self, cell: PublishedCell, what: str, *packages: str, feature: str) -> None:
        """Refuses a cell that has none of the packages."""
        if not cell.lock:
            self.warnings.append(f"the release has no lock of {cell.name}, so it is not known to have {what}")
        elif cell.lacks(*packages):
            fit = [other.name for other in self.cells if not other.lacks(*packages)]
            hint = f"name only {' '.join(fit)}; or {cell.how_to_add(feature)}" if fit else cell.how_to_add(feature)
            raise InputError(f"{cell.name} was published without {what}", hint=hint)
