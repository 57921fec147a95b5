"""Compares two states of a project's cells, such as two git revisions, for `envkiln diff`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from envkiln.base.errors import InputError, suggest
from envkiln.base.globs import names_cell
from envkiln.base.progress import Reporter
from envkiln.cuda.catalog import Catalog
from envkiln.judge.diff.hardware import Hardware, demands_of, hardware_between
from envkiln.judge.diff.layers import Estimates, Transfer, to_pull, to_push
from envkiln.judge.diff.pairing import Pair, paired
from envkiln.judge.diff.snapshot import CellVersion, Snapshot
from envkiln.judge.fleet.libraries import KernelReader
from envkiln.judge.fleet.verdict import Verdict, judge
from envkiln.lock.ranking import RankedChange, notable_as_json, ranked
from envkiln.model.changes import Change, changes_between
from envkiln.spec.fleet import Fleet, Node


@dataclass(frozen=True)
class CellDiff:
    version: CellVersion
    """The cell's new version, or its old version if the cell was removed."""
    old_name: str | None
    state: str
    """The kind of change: added, removed or changed."""
    packages: list[Change]
    ranked: list[RankedChange]
    """The cell's package changes, sorted with the most important first."""
    hardware: Hardware
    push: Transfer
    pull: Transfer
    """The amount that a node must download if it already has the cell's old image."""

    def as_json(self) -> dict[str, Any]:
        return {
            "cell": self.version.name,
            "platform": self.version.platform,
            "was": self.old_name,
            "state": self.state,
            "packages": [change._asdict() for change in self.packages],
            "notable": notable_as_json(self.ranked),
            **self.hardware.as_json(),
            "push": self.push.as_json(),
            "pull": self.pull.as_json(),
        }


@dataclass(frozen=True)
class Diff:
    old: str
    new: str
    cells: list[CellDiff]
    unchanged: list[CellVersion]
    push: Transfer
    pulls: dict[str, Transfer]
    """The amount that each node type must download, if it has all the old cells that it can run and pulls the new."""

    def as_json(self) -> dict[str, Any]:
        return {
            "old": self.old,
            "new": self.new,
            "cells": [cell.as_json() for cell in self.cells],
            "unchanged": [{"cell": version.name, "platform": version.platform} for version in self.unchanged],
            "push": self.push.as_json(),
            "pull": {node: transfer.as_json() for node, transfer in self.pulls.items()},
        }


def compare(
    old: Snapshot,
    new: Snapshot,
    fleet: Fleet | None,
    kernels: KernelReader,
    reporter: Reporter,
    globs: Sequence[str] = (),
) -> Diff:
    """Return how the cells differ between two states of a project. Both states are checked against the same fleet."""
    nodes, catalog = (fleet.nodes, fleet.catalog) if fleet else ((), Catalog())
    published = _in_every_form(old.versions)
    cells, unchanged, arriving = [], [], {}
    pairs = paired(old, new)
    chosen = [pair for pair in pairs if any(version and _is_named(version.name, globs) for version in pair)]
    for warning in _warnings(old, new, chosen, globs):
        reporter.warn(warning)
    _require_matches(globs, pairs)
    for before, after in chosen:
        was, now = _comparable(before, after)
        packages = changes_between(before.lock, after.lock) if before and after and before.lock and after.lock else []
        if before and after and (before.name, was) == (after.name, now) and not packages:
            unchanged.append(after)
        elif version := after or before:
            arriving[version] = now
            state = "changed" if before and after else "added" if after else "removed"
            hardware = hardware_between(before, after, nodes, catalog, kernels)
            transfers = to_push([now], published), to_pull([now], [was])
            in_order = ranked(packages, {key for side in (before, after) if side for key in side.requested})
            old_name = before.name if before else None
            cells.append(CellDiff(version, old_name, state, packages, in_order, hardware, *transfers))

    def pull_of(node: Node) -> Transfer:
        def is_taken(version: CellVersion) -> bool:
            verdict = judge(demands_of(version, kernels), node, catalog).verdict
            return verdict is not Verdict.WONT_RUN and not node.excuses(version.name)

        wanted = [layers for version, layers in arriving.items() if is_taken(version)]
        return to_pull(wanted, _in_every_form([version for version in old.versions if is_taken(version)]))

    pulls = {node.name: pull_of(node) for node in nodes}
    return Diff(old.label, new.label, cells, unchanged, to_push(arriving.values(), published), pulls)


def _is_named(name: str, globs: Sequence[str]) -> bool:
    return not globs or any(names_cell(glob, name) for glob in globs)


def _warnings(old: Snapshot, new: Snapshot, chosen: Sequence[Pair], globs: Sequence[str]) -> list[str]:
    """Return the warnings about the compared cells, and about selected cells that were skipped for lack of a lock."""
    compared = {version.name for pair in chosen for version in pair if version}
    is_of_one_cell = old.is_lock or new.is_lock
    warnings = dict.fromkeys([*old.warnings, *new.warnings])
    return [text for name, text in warnings if name in compared or (not is_of_one_cell and _is_named(name, globs))]


def _require_matches(globs: Sequence[str], pairs: Sequence[Pair]) -> None:
    names = {version.name for pair in pairs for version in pair if version}
    for glob in globs:
        if not any(names_cell(glob, name) for name in names):
            raise InputError(f"no cell in the old or the new version matches '{glob}'", hint=suggest(glob, names))


def _comparable(old: CellVersion | None, new: CellVersion | None) -> tuple[Estimates, Estimates]:
    """Return the layers of a cell's old and new version, identified in the same way so that they can be compared.

    A built layer is identified by its digest and an unbuilt one by its recipe, and those never match. So if only one
    version is built, the layers of both are estimated from their locks.
    """
    sides = [version for version in (old, new) if version]
    are_alike = all(side.is_planned for side in sides) or all(side.is_built for side in sides)

    def layers(version: CellVersion | None) -> Estimates:
        return () if not version else version.layers or () if are_alike else version.sketch

    return layers(old), layers(new)


def _in_every_form(versions: Sequence[CellVersion]) -> list[Estimates]:
    return [layers for version in versions for layers in (version.layers, version.sketch) if layers]
