"""The packages that a scan looks up in the advisories, and those that it can't look up."""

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
    """The package's version. `kind`, `name` and `version` are as the lock records them."""
    ecosystem: str
    project: str
    project_version: str
    """The version in the advisories.

    `ecosystem`, `project` and `project_version` use the advisories' names: conda's pytorch is PyPI's torch, and
    Debian's libssl3 is openssl.
    """
    inferred: bool = False
    """True if envkiln only guessed which project the package is."""
    place: str = field(default="", compare=False)
    """The path of a distribution that no package manager installed, such as one that is vendored in another."""
    spelled: tuple[str, str] | None = field(default=None, compare=False)
    """The name and version exactly as the distribution's own metadata spells them, which other scanners use."""
    is_foreign: bool = field(default=False, compare=False)
    """True if a third party built the package, and not the Linux distribution whose advisories are used.

    Those advisories may still name its source package.
    """

    def at(self, version: str) -> Self:
        return replace(self, version=version, project_version=version)


@dataclass(frozen=True)
class Uncovered:
    """A group of packages, or a part of an image, that the scan could not check."""

    kind: str
    reason: str
    packages: tuple[str, ...] = ()


@dataclass(frozen=True)
class ScanContents:
    packages: tuple[ScannedPackage, ...]
    uncovered: tuple[Uncovered, ...] = ()


def gathered(found: Iterable[ScannedPackage | Uncovered]) -> ScanContents:
    """Collect packages and gaps in coverage into a sorted `ScanContents`, without duplicates."""
    packages = set()
    left_out = defaultdict[tuple[str, str], set[str]](set)
    for item in found:
        if isinstance(item, Uncovered):
            left_out[item.kind, item.reason].update(item.packages)
        else:
            packages.add(item)
    uncovered = (Uncovered(*cause, tuple(sorted(names))) for cause, names in sorted(left_out.items()))
    return ScanContents(tuple(sorted(packages)), tuple(uncovered))
