"""Finds what a cell failed to inherit from its parent, in a lock that an earlier version of envkiln solved."""

from collections.abc import Iterator

from envkiln.base.formatting import listed
from envkiln.model.closure import debian_closure
from envkiln.model.findings import Finding
from envkiln.model.lock import Lock
from envkiln.spec.cell import Cell
from envkiln.spec.parent import Parent

IDS = ("not-inherited",)


def findings(cell: Cell, lock: Lock) -> Iterator[Finding]:
    if not (parent := cell.parent):
        return
    theirs = parent.lock
    if names := sorted({*_lost_debs(parent, lock), *(() if cell.adds_packages else _other_packages(theirs, lock))}):
        problem = f"the cell differs from {theirs.cell} in {listed(names)}, though it adds nothing that needs this"
        yield Finding(IDS[0], "error", "layers", problem, f"run `envkiln lock {cell.name} --update`")
    extended, added = cell.parent_cell, sorted({one.name for one in lock.pypi if not one.asked} - theirs.names)
    is_forbidden = extended and not extended.spec.pip.uses_indexes and cell.spec.indexes == extended.spec.indexes
    if is_forbidden and cell.spec.pip.uses_indexes and added:
        problem = f"{listed(added)} came from a package index, though {theirs.cell} has `--no-index`"
        yield Finding(IDS[0], "error", "layers", problem, "run `envkiln lock --upgrade`")


def _lost_debs(parent: Parent, lock: Lock) -> set[str]:
    theirs = parent.lock
    if parent.has_layers or (theirs.os, theirs.base) != (lock.os, lock.base):
        return set()
    tools = debian_closure((name for source in theirs.sources for name in source.apt), theirs.debian)
    return {deb.name for deb in theirs.debian if deb not in tools} - {deb.name for deb in lock.debian}


def _other_packages(theirs: Lock, lock: Lock) -> set[str]:
    def pins(one: Lock) -> set[tuple[str, str]]:
        return {(pin.name, pin.sha256) for pin in one.conda} | {(pin.name, pin.sha256) for pin in one.pypi}

    return {name for name, _ in pins(theirs) ^ pins(lock)}
