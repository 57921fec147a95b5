"""What is looked up in the advisories, and what can't be."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Literal, Self

PackageKind = Literal["debian", "conda", "pypi", "source", "model", "download"]


@dataclass(frozen=True, order=True)
class ScannedPackage:
    kind: PackageKind
    name: str
    version: str
    """These three are as the lock has them."""
    ecosystem: str
    project: str
    project_version: str
    """And these as advisories do: conda's pytorch is PyPI's torch, and Debian's libssl3 is openssl."""
    inferred: bool = False
    """Whether the link between the two is our guess."""
    place: str = field(default="", compare=False)
    """Where the image has a distribution that no package manager installed, such as one that another has vendored."""
    spelled: tuple[str, str] | None = field(default=None, compare=False)
    """The name and version in a distribution's own metadata, by which other scanners know it."""
    is_foreign: bool = field(default=False, compare=False)
    """Whether another vendor made it than the one whose advisories are read. Those may still name its source."""

    def at(self, version: str) -> Self:
        return replace(self, version=version, project_version=version)


@dataclass(frozen=True)
class Uncovered:
    """Something that was not checked."""

    kind: str
    reason: str
    packages: tuple[str, ...] = ()


@dataclass(frozen=True)
class ScanContents:
    packages: tuple[ScannedPackage, ...]
    uncovered: tuple[Uncovered, ...] = ()


def gathered(found: Iterable[ScannedPackage | Uncovered]) -> ScanContents:
    """In order, with each package and each reason once."""
    packages = set()
    left_out = defaultdict[tuple[str, str], set[str]](set)
    for item in found:
        if isinstance(item, Uncovered):
            left_out[item.kind, item.reason].update(item.packages)
        else:
            packages.add(item)
    uncovered = (Uncovered(*cause, tuple(sorted(names))) for cause, names in sorted(left_out.items()))
    return ScanContents(tuple(sorted(packages)), tuple(uncovered))
