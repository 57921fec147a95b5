"""Compares two snapshots."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from envkiln.diff.hardware import Hardware, demands_of, hardware_between
from envkiln.diff.layers import Layers, Transfer, to_pull, to_push
from envkiln.diff.pairing import Pair, paired
from envkiln.diff.snapshot import Edition, Snapshot
from envkiln.errors import InputError, suggest
from envkiln.fleet.catalog import Catalog
from envkiln.fleet.nodes import Node, fleet_beside, names_cell
from envkiln.fleet.verdict import Verdict, judge
from envkiln.lock.changes import Change, changes_between
from envkiln.project import Project


@dataclass(frozen=True)
class CellDiff:
    edition: Edition
    """The new one, unless the cell is gone."""
    old_name: str | None
    state: str
    """added, removed or changed."""
    packages: list[Change]
    hardware: Hardware
    push: Transfer
    pull: Transfer
    """By a node that has the cell's predecessor."""

    def as_json(self) -> dict[str, Any]:
        return {
            "cell": self.edition.name,
            "platform": self.edition.platform,
            "was": self.old_name,
            "state": self.state,
            "packages": [change._asdict() for change in self.packages],
            **self.hardware.as_json(),
            "push": self.push.as_json(),
            "pull": self.pull.as_json(),
        }


@dataclass(frozen=True)
class Diff:
    old: str
    new: str
    cells: list[CellDiff]
    unchanged: list[Edition]
    push: Transfer
    pulls: dict[str, Transfer]
    """For each node type, if it holds all the old cells that it can run and takes all the new."""

    def as_json(self) -> dict[str, Any]:
        return {
            "old": self.old,
            "new": self.new,
            "cells": [each.as_json() for each in self.cells],
            "unchanged": [{"cell": each.name, "platform": each.platform} for each in self.unchanged],
            "push": self.push.as_json(),
            "pull": {node: transfer.as_json() for node, transfer in self.pulls.items()},
        }


def compare(old: Snapshot, new: Snapshot, project: Project, globs: Sequence[str] = ()) -> Diff:
    """Node types are those of the project's fleet as it is now."""
    fleet = fleet_beside(project.matrix)
    nodes, catalog = (fleet.nodes, fleet.catalog) if fleet else ((), Catalog())
    published = _in_every_form(old.editions)
    cells, unchanged, arriving = [], [], {}
    for before, after in _chosen(paired(old, new), globs):
        was, now = _comparable(before, after)
        packages = changes_between(before.lock, after.lock) if before and after and before.lock and after.lock else []
        if before and after and (before.name, was) == (after.name, now) and not packages:
            unchanged.append(after)
        elif edition := after or before:
            arriving[edition] = now
            state = "changed" if before and after else "added" if after else "removed"
            hardware = hardware_between(before, after, nodes, catalog, project)
            transfers = to_push([now], published), to_pull([now], [was])
            cells.append(CellDiff(edition, before.name if before else None, state, packages, hardware, *transfers))

    def pull_of(node: Node) -> Transfer:
        def is_taken(edition: Edition) -> bool:
            verdict = judge(demands_of(edition, project), node, catalog).verdict
            return verdict is not Verdict.WONT_RUN and not node.excuses(edition.name)

        wanted = [layers for edition, layers in arriving.items() if is_taken(edition)]
        return to_pull(wanted, _in_every_form([each for each in old.editions if is_taken(each)]))

    pulls = {node.name: pull_of(node) for node in nodes}
    return Diff(old.label, new.label, cells, unchanged, to_push(arriving.values(), published), pulls)


def _chosen(pairs: list[Pair], globs: Sequence[str]) -> list[Pair]:
    names = {each.name for pair in pairs for each in pair if each}
    for glob in globs:
        if not any(names_cell(glob, name) for name in names):
            raise InputError(f"no cell of either side matches '{glob}'", hint=suggest(glob, names))
    wanted = {name for name in names if not globs or any(names_cell(glob, name) for glob in globs)}
    return [pair for pair in pairs if any(each and each.name in wanted for each in pair)]


def _comparable(old: Edition | None, new: Edition | None) -> tuple[Layers, Layers]:
    """A digest can't be told from a recipe, so a release and a plan that isn't built meet in their locks."""
    sides = [each for each in (old, new) if each]
    are_alike = all(each.is_planned for each in sides) or all(each.is_built for each in sides)

    def layers(edition: Edition | None) -> Layers:
        return () if not edition else edition.layers or () if are_alike else edition.sketch

    return layers(old), layers(new)


def _in_every_form(editions: Sequence[Edition]) -> list[Layers]:
    return [layers for each in editions for layers in (each.layers, each.sketch) if layers]
