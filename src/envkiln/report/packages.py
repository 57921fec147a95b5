"""Every locked package, with the cells that have it."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from envkiln.lock.base import BASE
from envkiln.lock.model import Lock
from envkiln.plan.plan import plan
from envkiln.plan.recipes import Debian
from envkiln.spec.cell import Cell


class Package(NamedTuple):
    name: str
    version: str
    kind: str


def packages_of(locks: Mapping[Cell, Lock]) -> dict[Package, list[Cell]]:
    found = defaultdict(list)
    for cell, lock in locks.items():
        for package in _shipped(cell, lock):
            found[package].append(cell)
    return dict(sorted(found.items()))


def _shipped(cell: Cell, lock: Lock) -> Iterator[Package]:
    # The lock's Debian packages include the toolchains, which stay out of the image.
    debs = (deb for recipe in plan(cell, lock) if isinstance(recipe, Debian) for deb in recipe.debs)
    yield from (Package(each.name, each.version, "Debian") for each in debs)
    yield from (Package(each.name, f"{each.version} {each.build}", "conda") for each in lock.conda)
    yield from (Package(each.name, each.version, "PyPI") for each in lock.pypi)
    yield from (Package(each.name, each.version, "base") for each in lock.provided if each.by == BASE)
    for each in lock.sources:
        yield Package(each.name, each.archive.file if each.archive else each.commit or "local", "source")
