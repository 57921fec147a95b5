"""Every locked package, with the cells that have it."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from envkiln.model.lock import BASE_IMAGE, Lock
from envkiln.plan.inherited import Inherited
from envkiln.plan.plan import plan
from envkiln.plan.recipes import InstalledDebs
from envkiln.plan.slim_choice import without_slimmed_conda
from envkiln.spec.cell import Cell
from envkiln.spec.local_inputs import read_local_inputs


class PackageRow(NamedTuple):
    name: str
    version: str
    kind: str


def packages_of(locks: Mapping[Cell, Lock]) -> dict[PackageRow, list[Cell]]:
    found = defaultdict(list)
    for cell, lock in locks.items():
        for package in _shipped(cell, lock):
            found[package].append(cell)
    return dict(sorted(found.items()))


def _shipped(cell: Cell, lock: Lock) -> Iterator[PackageRow]:
    # The lock's Debian packages include compilers that stay out of the image, so take the list from the plan.
    debs = (
        deb
        for recipe in plan(cell, lock, read_local_inputs(cell, lock))
        if isinstance(recipe, InstalledDebs)
        for deb in recipe.debs
    )
    inherited = Inherited(parent).debs if (parent := cell.parent) and parent.has_layers else ()
    versions = {deb.name: deb.version for deb in (*inherited, *debs)}
    yield from (PackageRow(name, version, "Debian") for name, version in versions.items())
    conda = without_slimmed_conda(cell, lock).conda
    yield from (PackageRow(package.name, f"{package.version} {package.build}", "conda") for package in conda)
    yield from (PackageRow(package.name, package.version, "PyPI") for package in lock.pypi)
    yield from (
        PackageRow(distribution.name, distribution.version, "base")
        for distribution in lock.provided
        if distribution.by == BASE_IMAGE
    )
    for source in lock.all_sources:
        yield PackageRow(source.name, source.archive.file if source.archive else source.commit or "local", "source")
