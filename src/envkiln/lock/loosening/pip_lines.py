"""Relaxes the pins of a `pip freeze` file so that it can be locked.

Such a file lists an environment that once worked. Some of its versions may have left the index since, and its pins may
conflict, because pip never checked them together.
"""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor

from packaging.requirements import Requirement
from packaging.version import Version

from envkiln.lock.environment.limits import UnstatedLimit
from envkiln.lock.pip.explanation import ConflictingDependency, PipExplanation
from envkiln.lock.pip.finder import installable
from envkiln.lock.pip.solver import PipSolver
from envkiln.model.facts import framework_of
from envkiln.spec.cell import Cell
from envkiln.spec.imported.lines.declared import Note
from envkiln.spec.imported.lines.pip_line import PipLine
from envkiln.spec.language.requirements import requirement_name


class PipLoosening:
    def __init__(self, cell: Cell, pip: PipSolver) -> None:
        frozen = [translation for translation in cell.translations if translation.file.is_freeze]
        pinned = [(line, one.file) for one in frozen for line in one.pip if line.pinned]
        pinned = [(line, file) for line, file in pinned if line.requirement and pip.python.applies(line.requirement)]
        self._pip, self._pins = pip, {line.name: line for line, _ in pinned}
        self.replaced: dict[str, PipLine] = {}
        """The replacement for each pin that is not available, keyed by the original line."""
        self.overrides: dict[str, PipLine] = {}
        self.notes: list[Note] = []
        loose = [line for line, file in pinned if not file.declared.is_lock and not framework_of(line.name)]
        with ThreadPoolExecutor(16) as pool:
            for line, version in zip(loose, pool.map(self._nearest, loose), strict=True):
                if version:
                    self.replaced[line.text] = self._pins[line.name] = line.at(f"=={version}")
                    why = f"since the index has no wheel or sdist of it for Python {pip.python.series}"
                    self.notes.append(Note(line.text.origin, f"{line} is changed to {version}, {why}"))

    def override_to_keep_pin(self, conflict: PipExplanation, limits: Iterable[UnstatedLimit]) -> bool:
        """Resolve a conflict by forcing one pin of an imported `pip freeze` file, as `pip_overrides` would.

        The pin is one that another package's requirement, or a version limit that envkiln added, rules out. Return
        False if there is no such pin. A framework's pin is never forced, since packages that were compiled for another
        version of the framework would break.
        """
        own = (
            ConflictingDependency("envkiln", requirement_name(limit.spec), (Requirement(limit.spec).specifier,))
            for limit in limits
        )
        for objector, name, ranges in (
            *conflict.dependencies,
            *(one for one in own if one.project in conflict.projects),
        ):
            line = self._pins.get(name)
            if not (objector and line and line.pinned) or name in self.overrides or framework_of(name):
                continue
            if not any(allowed.contains(line.pinned, prereleases=True) for allowed in ranges):
                self.overrides[name] = line.at(f"=={line.pinned}")
                asked = " or ".join(name + ",".join(sorted(map(str, allowed), reverse=True)) for allowed in ranges)
                self.notes.append(Note(line.text.origin, f"{line} is kept, although {objector} requires {asked}"))
                return True
        return False

    def _nearest(self, line: PipLine) -> Version | None:
        """Return the closest installable version to use in place of the line's pinned version.

        Return None if the pinned version is available, or if it is a final version newer than all that the index has.
        """
        assert line.pinned and line.requirement
        listed = self._pip.listed(line.name)
        if any(line.requirement.specifier.contains(one.version, prereleases=True) for one in listed):
            return None
        versions = [one.version for one in installable(listed, self._pip.python) if not one.version.is_prerelease]
        later = min((version for version in versions if version > line.pinned), default=None)
        is_final = not line.pinned.is_prerelease
        return later or (None if is_final else max(versions, default=None))
