"""Which packages share a layer, and the order of those layers. docs/layers.md has the reasons."""

import zlib
from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

from envkiln.facts import facts, is_among
from envkiln.lock.closure import Package
from envkiln.lock.model import CondaPackage

LARGE = 16_000_000
_TINY = 1_000_000
_BUCKETS = {("native", "medium"): 8, ("python", "medium"): 12, ("native", "tiny"): 4, ("python", "tiny"): 8}
_ALL_BUCKETS = sum(_BUCKETS.values()) + 1


class Tier(IntEnum):
    CUDA = 0
    NATIVE = 1
    FRAMEWORK = 2
    LARGE = 3
    BUCKET = 4


class Place(NamedTuple):
    tier: Tier
    label: str


def grouped(packages: Sequence[Package], room: int) -> dict[str, tuple[Package, ...]]:
    """At most `room` layers by label, lowest first. If they are too few, the least of the large go into buckets."""
    large = sorted((each for each in packages if _size(each) >= LARGE), key=lambda each: (-_size(each), each.name))
    # Only a base image with very many layers leaves so little room.
    is_cramped = room < _ALL_BUCKETS
    alone = {each.sha256 for each in large[: max(0, room - (len(_BUCKETS) + 1 if is_cramped else _ALL_BUCKETS))]}
    layers: dict[Place, list[Package]] = {}
    for package in packages:
        layers.setdefault(_own_place(package) if package.sha256 in alone else _bucket(package, is_cramped), []).append(
            package
        )
    return {place.label: tuple(layers[place]) for place in sorted(layers)}


def is_for_python(package: Package) -> bool:
    return not isinstance(package, CondaPackage) or package.is_for_python


def _size(package: Package) -> int:
    return package.size or 0


def _is_cuda(package: Package) -> bool:
    return is_among(package.name, facts("cuda")["packages"])


def _own_place(package: Package) -> Place:
    label = f"{package.name} {package.version}" + ("" if isinstance(package, CondaPackage) else " (PyPI)")
    if _is_cuda(package):
        return Place(Tier.CUDA, label)
    if any(is_among(package.name, framework["packages"]) for framework in facts("frameworks").values()):
        return Place(Tier.FRAMEWORK, label)
    return Place(Tier.NATIVE if package.name == "python" or not is_for_python(package) else Tier.LARGE, label)


def _bucket(package: Package, is_cramped: bool) -> Place:
    kind = "python" if is_for_python(package) else "native"
    if kind == "native" and _is_cuda(package):
        return Place(Tier.CUDA, "small CUDA packages")
    size = "tiny" if _size(package) < _TINY else "medium"
    count = 1 if is_cramped else _BUCKETS[kind, size]
    return Place(Tier.BUCKET, f"{size} {kind} packages {zlib.crc32(package.name.encode()) % count + 1:02}/{count}")
