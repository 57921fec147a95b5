"""Runs `lock --fix` on cells, and reports the outcome."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any, NamedTuple

from envkiln.base.formatting import counted
from envkiln.build.assemble import CellBuild
from envkiln.judge.diff.layers import Transfer, planned_layers, to_pull, to_push
from envkiln.judge.diff.writing import transfer_text
from envkiln.judge.fix.fixer import Fixer, key_of
from envkiln.judge.scan.contents.packages import Uncovered
from envkiln.judge.scan.data.advisories import FRESH_DAYS, Advisories, days_since
from envkiln.judge.scan.policy import ScanPolicy
from envkiln.judge.scan.vulnerability import Vulnerability
from envkiln.lock.locker import Locker, LockResult
from envkiln.lock.moving import PinMover
from envkiln.lock.staleness.request import Update
from envkiln.model.lock import Lock
from envkiln.spec.cell import Cell


class Remaining(NamedTuple):
    finding: Vulnerability
    blocker: str


@dataclass(frozen=True)
class FixOutcome:
    cleared: tuple[Vulnerability, ...]
    remaining: tuple[Remaining, ...]
    uncovered: tuple[Uncovered, ...]
    push: Transfer
    pull: Transfer
    """The amount that a node must download for the fixed image, if it has the image from before the fix."""

    def lines(self) -> Iterator[str]:
        yield from (f"cleared: {_named(finding)}" for finding in self.cleared)
        yield from (f"remains: {_named(finding)}: {blocker}" for finding, blocker in self.remaining)
        if self.cleared:
            yield f"the next publish pushes {transfer_text(self.push)}; a node pulls {transfer_text(self.pull)}"
        elif not self.remaining:
            yield "no findings to fix"
        if names := {(one.kind, name) for one in self.uncovered for name in one.packages}:
            yield f"{counted(len(names), 'package')} not checked; `envkiln scan` says why"

    def as_json(self) -> dict[str, Any]:
        return {
            "cleared": [_described(finding) for finding in self.cleared],
            "remaining": [_described(finding) | {"blocker": blocker} for finding, blocker in self.remaining],
            "uncovered": [vars(one) for one in self.uncovered],
            "push": self.push.as_json(),
            "pull": self.pull.as_json(),
        }


def fix_locks(
    locker: Locker, cells: Sequence[Cell], advisories: Advisories, policy: ScanPolicy | None, *, dry_run: bool = False
) -> list[tuple[LockResult, FixOutcome]]:
    """Update each cell's lock to clear its vulnerabilities, and return what changed.

    A stale lock is solved again first.
    """
    outcomes, days = {}, set[date]()

    def improve(cell: Cell, lock: Lock) -> Lock:
        fixer = Fixer(PinMover(locker, cell, lock), advisories, policy)
        left = fixer.findings(new := fixer.fixed())
        matches = fixer.matches(new)
        days.update(filter(None, matches.dates.values()))
        before, after = ([planned_layers(CellBuild(cell, one, locker.cache, locker.reporter))] for one in (lock, new))
        outcomes[cell.name, cell.platform] = FixOutcome(
            tuple(finding for finding in fixer.findings(lock) if key_of(finding) not in set(map(key_of, left))),
            tuple(Remaining(finding, fixer.blocker(finding, new)) for finding in left),
            matches.uncovered,
            to_push(after, before),
            to_pull(after, before),
        )
        return new

    results = locker.lock(cells, Update(), completing=True, dry_run=dry_run, improve=improve)
    age = max(map(days_since, days), default=0)
    if age > (policy.settings.max_age_days if policy else FRESH_DAYS):
        locker.reporter.warn(f"the advisories are {counted(age, 'day')} old, so later findings are not fixed")
    return [(result, outcomes[result.cell.name, result.cell.platform]) for result in results]


def _named(finding: Vulnerability) -> str:
    return f"{finding.id} in {finding.package.name} {finding.package.version}"


def _described(finding: Vulnerability) -> dict[str, Any]:
    package = finding.package
    return {"kind": package.kind, "package": package.name, "version": package.version, "id": finding.id}
