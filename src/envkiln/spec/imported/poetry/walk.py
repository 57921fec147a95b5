"""Finds the needed packages in an old poetry.lock by following the project's dependencies.

Before format 2.1, the lock does not say which group needs a package.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from packaging.utils import canonicalize_name

from envkiln.base.errors import InputError
from envkiln.base.platforms import Platform
from envkiln.spec.imported.poetry.tables import constraint_of, is_optional, marker_of
from envkiln.spec.imported.poetry.versions import allows, python_marker
from envkiln.spec.imported.projects.dependency import normalized
from envkiln.spec.imported.projects.lock_files import version_in
from envkiln.spec.imported.projects.pythons import NO_PYTHON, PythonSet, pythons_of
from envkiln.spec.imported.projects.toml_values import TomlValue
from envkiln.spec.language.document import Text
from envkiln.spec.language.requirements import requirement_name


class PoetryNeed(NamedTuple):
    name: str
    constraint: Text
    extras: tuple[str, ...]
    pythons: PythonSet
    place: str = ""
    """The index or URL that the package must come from, if the project names one."""


@dataclass
class PoetryWalk:
    packages: list[TomlValue]
    platform: Platform
    _ruled_out: dict[int, PythonSet] = field(default_factory=lambda: defaultdict(PythonSet))
    """The Python versions for which a package in poetry.lock can't be used, keyed by its position in the lock.

    A lock may have several versions of a project. One that fails any dependent's constraint is ruled out for all.
    """

    def installed(self, needs: list[PoetryNeed]) -> dict[int, PythonSet]:
        """Return the Python versions that need each package, keyed by the package's index in the lock."""
        for need in needs:
            if not any(self._meets(place, need) for place in self._by_name[need.name]):
                hint = "run `poetry lock`, or name the pyproject.toml instead"
                raise InputError(
                    f"poetry.lock has no matching version of {need.name}", hint=hint, origin=need.constraint.origin
                )
        while True:
            before = dict(self._ruled_out)
            reached = self._walk(list(needs))
            if self._ruled_out == before:
                return {place: pythons for (place, extra), pythons in reached.items() if not extra}

    def _walk(self, pending: list[PoetryNeed]) -> dict[tuple[int, str], PythonSet]:
        reached: dict[tuple[int, str], PythonSet] = defaultdict(PythonSet)
        while pending:
            need = pending.pop()
            for place, pythons in self._chosen(need):
                for extra in ("", *need.extras):
                    if added := pythons - reached[place, extra]:
                        reached[place, extra] |= added
                        pending += self._needs(self.packages[place], extra, added)
        return reached

    def _chosen(self, need: PoetryNeed) -> Iterator[tuple[int, PythonSet]]:
        """Yield the position in poetry.lock of each package that satisfies a dependency, with its Python versions.

        For each Python version the newest fitting package is chosen. Yield nothing if the lock has none, because Poetry
        omits a dependency that no supported Python needs.
        """
        places, rest = self._by_name[need.name], need.pythons
        for place in places:
            if len(places) > 1 and not self._meets(place, need):
                self._ruled_out[place] |= need.pythons
            pythons = rest - self._ruled_out.get(place, NO_PYTHON)
            if len(places) > 1:
                supported = self.packages[place]["python-versions"].text("*")
                pythons &= pythons_of(Text(python_marker(supported), supported.origin), self.platform)
            if pythons:
                yield place, pythons
                rest -= pythons

    def _meets(self, place: int, need: PoetryNeed) -> bool:
        package = self.packages[place]
        is_elsewhere = need.place and need.place.rstrip("/") != package["source"]["url"].text("").rstrip("/")
        has_namesakes = len(self._by_name[need.name]) > 1
        return not (is_elsewhere and has_namesakes) and allows(need.constraint, version_in(package["version"]))

    def _needs(self, package: TomlValue, extra: str, pythons: PythonSet) -> Iterator[PoetryNeed]:
        """Yield a locked package's plain dependencies, or, if `extra` is given, those that the extra adds."""
        listed = [lines.texts() for name, lines in package["extras"].entries() if canonicalize_name(name) == extra]
        of_extra = {requirement_name(line) for lines in listed for line in lines}
        for name, entries in package["dependencies"].entries():
            for entry in entries.one_or_many():
                if normalized(name) in of_extra if is_optional(entry) else not extra:
                    extras = tuple(map(normalized, entry["extras"].texts())) if entry.is_table else ()
                    marked = pythons & pythons_of(marker_of(entry), self.platform, [extra] if extra else [])
                    yield PoetryNeed(normalized(name), constraint_of(entry), extras, marked)

    @cached_property
    def _by_name(self) -> dict[str, list[int]]:
        """Return the indexes of each project's packages in the lock, newest version first."""
        places, versions = defaultdict(list), [version_in(package["version"]) for package in self.packages]
        for place in sorted(range(len(versions)), key=versions.__getitem__, reverse=True):
            places[normalized(self.packages[place]["name"].text())].append(place)
        return places
