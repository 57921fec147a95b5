"""Updates the vulnerable packages one at a time, each by the smallest step that clears its findings."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

from envkiln.judge.scan.contents.distributions import read_distributions
from envkiln.judge.scan.contents.of_lock import contents_of_lock
from envkiln.judge.scan.data.advisories import Advisories
from envkiln.judge.scan.data.index import PYPI
from envkiln.judge.scan.data.systems import family_of
from envkiln.judge.scan.matching import Matches, matches_of, vulnerabilities_of
from envkiln.judge.scan.policy import ScanPolicy
from envkiln.judge.scan.vulnerability import Vulnerability
from envkiln.lock.moving import Blocked, Manager, PinMover, WantedVersions
from envkiln.lock.staleness.request import Update
from envkiln.model.changes import changes_between
from envkiln.model.lock import Lock
from envkiln.store.fetch.fetcher import fetcher_for

_MOST_TRIALS = 6
"""The number of versions to try one at a time, lowest first, before letting the solver choose among them all."""
_MOST_CANDIDATE_SETS = 3


def key_of(finding: Vulnerability) -> tuple[str, str]:
    """Return the finding's project and advisory id. The key stays the same when a wheel replaces a conda package."""
    return finding.package.project, finding.id


@dataclass
class Fixer:
    mover: PinMover
    advisories: Advisories
    policy: ScanPolicy | None
    blockers: dict[tuple[str, str], str] = field(default_factory=dict)
    """The reason why a package can't move to a version with no findings, by the package's kind and name."""
    _reached: list[WantedVersions] = field(default_factory=list)

    def matches(self, lock: Lock) -> Matches:
        cell, locker = self.mover.cell, self.mover.locker
        read = partial(read_distributions, fetcher_for(cell, locker.cache, locker.reporter, lock))
        return matches_of(contents_of_lock(lock, cell, read), self.advisories)

    def findings(self, lock: Lock) -> list[Vulnerability]:
        return self._counted(self.matches(lock).findings)

    def fixed(self) -> Lock:
        lock = self.mover.start
        for kind, name in dict.fromkeys(map(_subject, self._fixable(lock))):
            # An earlier update may already have fixed this package.
            if own := [finding for finding in self._fixable(lock) if _subject(finding) == (kind, name)]:
                lock = self._debian(lock, own) if kind == "debian" else self._package(lock, own)
        return lock

    def blocker(self, finding: Vulnerability, lock: Lock) -> str:
        if finding.fixed_in_pro:
            return f"only Ubuntu Pro has the fix, {finding.fixed_in_pro}"
        if not finding.fix:
            return "no version is known to fix it"
        if lock.conda_cli and finding not in self._fixable(lock):
            return f"it is the conda command's own copy; `envkiln lock --update {finding.package.name}` moves it"
        return self.blockers.get(_subject(finding), "it came with an update that clears more findings; run this again")

    def _fixable(self, lock: Lock) -> list[Vulnerability]:
        """Return the lock's vulnerabilities that `lock --fix` may try to fix.

        Leave out the packages of the image's `conda` program, which are solved separately and take no version limits.
        """
        return self.findings(lock.model_copy(update={"conda_cli": ()}))

    def _debian(self, lock: Lock, own: Sequence[Vulnerability]) -> Lock:
        """Return the lock with the Debian packages of the findings `own` updated, if that clears any findings.

        There is no choice of versions, since a mirror has only the newest.
        """
        cell, names = self.mover.cell, frozenset(finding.package.name for finding in own)
        blocker = f"{family_of(own[0].package.ecosystem)}'s mirror has no version that fixes it"
        if cell.extends:
            blocker = "it comes from what the cell extends; fix it there"
        elif any(finding.fix for finding in own):
            try:
                lock = self._better(lock, self._reached, Update(debs=names), blocker)
            except Blocked as blocked:
                blocker = str(blocked)
        self.blockers[_subject(own[0])] = blocker
        return lock

    def _package(self, lock: Lock, own: Sequence[Vulnerability]) -> Lock:
        subject = _subject(own[0])
        for target in self._candidate_sets(own):
            try:
                lock = self._lowest(lock, target)
            except Blocked as blocked:
                self.blockers.setdefault(subject, str(blocked))
            else:
                self._reached.append(target)
                break
        self.blockers.setdefault(subject, "its channel or index has no version that fixes it")
        return lock

    def _candidate_sets(self, own: Sequence[Vulnerability]) -> Iterator[WantedVersions]:
        """Yield groups of newer versions to try for the package that has the findings `own`.

        The versions are grouped by how many findings they would still have, and the group with the fewest comes first.
        """
        package, subject = own[0].package, _subject(own[0])
        manager: Manager = "conda" if package.kind == "conda" else "pip"
        if not any(finding.fix for finding in own):
            return
        if not self.mover.can_move(manager, package.name):
            self.blockers[subject] = "it comes from a URL, a source or the base image; change that in the matrix"
            return
        by_count, objections = defaultdict[int, list[str]](list), dict[int, str]()
        too_new = self.mover.too_new_versions(manager, package.name)
        for version in (*self.mover.later_versions(manager, package.name), *too_new):
            projects = {finding.package for finding in own}
            there = [found for one in projects for found in vulnerabilities_of(one.at(version), self.advisories)]
            if any(finding.is_malware for finding in self._counted(there)):
                continue
            left = len(self._counted(there))
            if line := self.mover.objection(manager, package.name, version):
                objections.setdefault(left, f"{version} conflicts with {line}")
            elif version in too_new and (limit := self.mover.cell.spec.exclude_newer):
                objections.setdefault(left, f"{version} is too new for `exclude_newer: {limit}` at {limit.origin}")
            else:
                by_count[left].append(version)
        if objections and min(objections) < min(by_count, default=len(own)):
            self.blockers[subject] = objections[min(objections)]
        is_one_version = manager == "conda" and package.ecosystem == PYPI and package.project_version == package.version
        for most in [count for count in sorted(by_count) if count < len(own)][:_MOST_CANDIDATE_SETS]:
            yield WantedVersions(
                manager, package.name, tuple(by_count[most]), package.project if is_one_version else None
            )

    def _lowest(self, lock: Lock, target: WantedVersions) -> Lock:
        """Return a new lock with the package at one of the versions in `target`, changing the fewest other packages.

        On a tie, prefer the lowest version.
        """

        def at(*versions: str) -> Lock:
            targets = [*self._reached, replace(target, versions=versions)]
            return self._better(
                lock, targets, Update(), "updating it would bring in dependencies with as many findings"
            )

        found = []
        for number, version in enumerate(target.versions[:_MOST_TRIALS]):
            with suppress(Blocked):
                found.append(at(version))
                if len(changes_between(lock, found[-1])) == 1:
                    return found[-1]
            if not (found or number):
                # The lowest version failed. One solve shows whether any version works, and raises with the reason if
                # none does.
                self.mover.moved(lock, [*self._reached, target], Update())
        return min(found or [at(*target.versions)], key=lambda new: len(changes_between(lock, new)))

    def _better(self, lock: Lock, targets: Sequence[WantedVersions], update: Update, otherwise: str) -> Lock:
        new = self.mover.moved(lock, targets, update)
        before, after = self._fixable(lock), self._fixable(new)
        if malware := [one for one in after if one.is_malware and one not in before]:
            raise Blocked(f"it would bring {malware[0].package.name} {malware[0].package.version}, which is malware")
        if len(after) >= len(before):
            raise Blocked(otherwise)
        return new

    def _counted(self, findings: Sequence[Vulnerability]) -> list[Vulnerability]:
        cell, policy = self.mover.cell.name, self.policy
        return [finding for finding in findings if not policy or policy.ruling(finding, cell) != "excepted"]


def _subject(finding: Vulnerability) -> tuple[str, str]:
    """Return the kind and name of the package to update for a finding, such as ("pypi", "torch").

    For Debian, return the source package, since all packages built from it are updated together.
    """
    package = finding.package
    return package.kind, package.project if package.kind == "debian" else package.name
