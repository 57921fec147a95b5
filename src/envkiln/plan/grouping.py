"""Decides which packages share a layer, and the order of those layers. docs/concepts/layers.md has the reasons."""

import zlib
from collections.abc import Sequence
from typing import NamedTuple

from envkiln.base.globs import is_among
from envkiln.model.editions import Edition, Tier
from envkiln.model.lock import CondaPackage, Package


class Place(NamedTuple):
    tier: Tier
    label: str


def grouped(packages: Sequence[Package], room: int, edition: Edition) -> dict[Place, tuple[Package, ...]]:
    """Group `packages` into at most `room` layers, lowest first.

    If layers run out, the smallest large packages share.
    """
    tiers, all_buckets = edition.tiers, sum(edition.tiers.buckets.values()) + 1
    large = sorted(
        (package for package in packages if _size(package) >= tiers.large_bytes),
        key=lambda package: (-_size(package), package.name),
    )
    # This happens only with a base image that has very many layers.
    is_cramped = room < all_buckets
    alone = {
        package.sha256 for package in large[: max(0, room - (len(tiers.buckets) + 1 if is_cramped else all_buckets))]
    }
    layers: dict[Place, list[Package]] = {}
    for package in packages:
        place = _own_place(package, edition) if package.sha256 in alone else _bucket(package, is_cramped, edition)
        layers.setdefault(place, []).append(package)
    lowest_first = sorted(layers, key=lambda place: (tiers.order.index(place.tier), place.label))
    return {place: tuple(layers[place]) for place in lowest_first}


def is_for_python(package: Package) -> bool:
    return not isinstance(package, CondaPackage) or package.is_for_python


def _size(package: Package) -> int:
    return package.size or 0


def _own_place(package: Package, edition: Edition) -> Place:
    label = f"{package.name} {package.version}" + ("" if isinstance(package, CondaPackage) else " (PyPI)")
    if edition.is_cuda_package(package.name):
        return Place("cuda", label)
    if any(is_among(package.name, framework.packages) for framework in edition.frameworks.values()):
        return Place("framework", label)
    return Place("native" if package.name == "python" or not is_for_python(package) else "large", label)


def _bucket(package: Package, is_cramped: bool, edition: Edition) -> Place:
    kind = "python" if is_for_python(package) else "native"
    if kind == "native" and edition.is_cuda_package(package.name):
        return Place("small cuda" if "small cuda" in edition.tiers.order else "cuda", "small CUDA packages")
    size = "tiny" if _size(package) < edition.tiers.tiny_bytes else "medium"
    count = 1 if is_cramped else edition.tiers.buckets[f"{size} {kind}"]
    return Place("bucket", f"{size} {kind} packages {zlib.crc32(package.name.encode()) % count + 1:02}/{count}")
