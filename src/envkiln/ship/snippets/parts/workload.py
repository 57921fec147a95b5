"""The inputs of a snippet: what the release manifest says about a cell, and the user's options."""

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
    """The image as REPOSITORY@DIGEST, or the cell's name if the image was only built locally."""
    platforms: tuple[str, ...]
    lock: Lock | None
    """The lock of the cell's first architecture, if it is known."""
    run: RunSettings
    digests: tuple[str, ...]
    """The digest of each architecture's manifest."""
    loading: str = ""
    """The command that loads the image into Docker, if the image was only built locally."""

    @cached_property
    def packages(self) -> dict[str, str]:
        """Return the version of each Debian, conda and Python package. For a shared name, the Python package wins."""
        if not (lock := self.lock):
            return {}
        versions = {pin.name: pin.version for pin in lock.debian} | {pin.name: pin.version for pin in lock.conda}
        versions |= {pin.name: pin.version for pin in lock.provided} | {pin.name: pin.version for pin in lock.pypi}
        return versions | {source.name: source.version or "" for source in lock.all_sources}

    def lacks(self, *packages: str) -> bool:
        """Return whether the cell has none of these packages. Return False if its lock is unknown."""
        return bool(self.lock) and self.packages.keys().isdisjoint(packages)

    def how_to_add(self, feature: str) -> str:
        environment = self.name.partition(":")[0]
        return f"add {feature} to the `features` of {environment}, then build and publish the cell again"


class MountedTree(NamedTuple):
    """The matrix's path, and the mounts that show the user's code in a container.

    Host paths are relative to the current folder.
    """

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
        """Return the job's only cell, for the kinds of job file that run just one."""
        (cell,) = self.cells
        return cell

    @property
    def name(self) -> str:
        """Return a name that Kubernetes accepts for a job, a service and a host."""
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
        """Return the PET_* variables that give torchrun its node and process counts, so the command needs no flags."""
        return {"PET_NNODES": str(self.options.nodes), "PET_NPROC_PER_NODE": str(max(self.gpus, 1))}

    def require(self, cell: PublishedCell, what: str, *packages: str, feature: str) -> None:
        """Raise if the cell's image has none of `packages`, which the job needs. Only warn if the lock is unknown.

        `what` names the packages in the message, and `feature` is the feature that would add them.
        """
        if not cell.lock:
            self.warnings.append(f"the release has no lock of {cell.name}, so envkiln can't check that it has {what}")
        elif cell.lacks(*packages):
            fit = [other.name for other in self.cells if not other.lacks(*packages)]
            hint = f"name only {' '.join(fit)}; or {cell.how_to_add(feature)}" if fit else cell.how_to_add(feature)
            raise InputError(f"{cell.name} was published without {what}", hint=hint)
