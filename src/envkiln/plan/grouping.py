"""Which packages share a layer, and the order of those layers. docs/layers.md has the reasons."""

import zlib
from collections.abc import Sequence
from typing import NamedTuple

from envkiln.base.globs import is_among
from envkiln.cuda.packages import is_cuda_package
from envkiln.model.editions import Tier, editions
from envkiln.model.facts import frameworks
from envkiln.model.lock import CondaPackage, Package

LARGE = 16_000_000
_TINY = 1_000_000
_BUCKETS = {("native", "medium"): 8, ("python", "medium"): 12, ("native", "tiny"): 4, ("python", "tiny"): 8}
_ALL_BUCKETS = sum(_BUCKETS.values()) + 1


class Place(NamedTuple):
    tier: Tier
    label: str


def grouped(packages: Sequence[Package], room: int, edition: int) -> dict[Place, tuple[Package, ...]]:
    """At most `room` layers, lowest first. If they are too few, the least of the large go into buckets."""
    large = sorted(
        (package for package in packages if _size(package) >= LARGE),
        key=lambda package: (-_size(package), package.name),
    )
    # Only a base image with very many layers leaves so little room.
    is_cramped = room < _ALL_BUCKETS
    alone = {package.sha256 for package in large[: max(0, room - (len(_BUCKETS) + 1 if is_cramped else _ALL_BUCKETS))]}
    order = editions()[edition].package_order
    layers: dict[Place, list[Package]] = {}
    for package in packages:
        place = _own_place(package) if package.sha256 in alone else _bucket(package, is_cramped, order)
        layers.setdefault(place, []).append(package)
    lowest_first = sorted(layers, key=lambda place: (order.index(place.tier), place.label))
    return {place: tuple(layers[place]) for place in lowest_first}


def is_for_python(package: Package) -> bool:
    return not isinstance(package, CondaPackage) or package.is_for_python


def _size(package: Package) -> int:
    return package.size or 0


def _own_place(package: Package) -> Place:
    label = f"{package.name} {package.version}" + ("" if isinstance(package, CondaPackage) else " (PyPI)")
    if is_cuda_package(package.name):
        return Place("cuda", label)
    if any(is_among(package.name, framework.packages) for framework in frameworks().values()):
        return Place("framework", label)
    return Place("native" if package.name == "python" or not is_for_python(package) else "large", label)


def _bucket(package: Package, is_cramped: bool, order: Sequence[Tier]) -> Place:
    kind = "python" if is_for_python(package) else "native"
    if kind == "native" and is_cuda_package(package.name):
        return Place("small cuda" if "small cuda" in order else "cuda", "small CUDA packages")
    size = "tiny" if _size(package) < _TINY else "medium"
    count = 1 if is_cramped else _BUCKETS[kind, size]
    return Place("bucket", f"{size} {kind} packages {zlib.crc32(package.name.encode()) % count + 1:02}/{count}")
