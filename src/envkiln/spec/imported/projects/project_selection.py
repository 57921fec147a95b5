"""Resolves a project's chosen extras and groups to its dependencies."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from envkiln.base.errors import InputError
from envkiln.base.platforms import Platform
from envkiln.spec.imported.lines.choices import known_name
from envkiln.spec.imported.projects.dependency import Dependency
from envkiln.spec.imported.projects.project_tables import MAIN, ProjectTables, Scope
from envkiln.spec.imported.projects.pythons import ANY_PYTHON, NO_PYTHON, PythonSet, pythons_of
from envkiln.spec.language.document import Text


@dataclass
class ProjectSelection:
    tables: ProjectTables
    platform: Platform
    taken: dict[Scope, PythonSet] = field(default_factory=dict)
    """The project's extras and dependency groups that will be installed, with the Python versions that need each.

    An extra or group that a chosen one includes is here too.
    """

    def names(self, kind: str) -> list[str]:
        return [scope.name for scope in self.taken if scope.kind == kind]

    def scope(self, kind: str, typed: Text) -> Scope:
        return Scope(kind, known_name(typed, self.tables.names(kind), kind, self.tables.document.file.name))

    def take(self, scopes: Iterable[Scope], pythons: PythonSet = ANY_PYTHON) -> None:
        pending: list[tuple[Scope, PythonSet, tuple[Scope, ...]]] = [(scope, pythons, ()) for scope in scopes]
        while pending:
            scope, pythons, parents = pending.pop(0)
            if not pythons - self.taken.get(scope, NO_PYTHON) or not (listed := self.tables.lists.get(scope)):
                continue
            self.taken[scope] = self.taken.get(scope, NO_PYTHON) | pythons
            for typed in listed.included_groups:
                if (group := self.scope("group", typed)) in (*parents, scope):
                    raise InputError(
                        f"the group '{typed}' includes itself", hint="remove this entry", origin=typed.origin
                    )
                pending.append((group, pythons, (*parents, scope)))
            for own in filter(self._is_the_project, self._listed(scope)):
                extras = [self.scope("extra", Text(extra, own.origin)) for extra in own.extras]
                pending += ((other, pythons & self._pythons(own), ()) for other in (MAIN, *extras))

    def dependencies(self) -> Iterator[tuple[Dependency, PythonSet]]:
        """Yield each dependency of the project and of its chosen extras and groups, with the Pythons that need it.

        Each has the URL, path or index that a table such as `tool.uv.sources` gives it.
        """
        for scope, pythons in self.taken.items():
            for dependency in self._listed(scope):
                if not self._is_the_project(dependency):
                    yield from self.with_sources(dependency, pythons, scope)

    def with_sources(
        self, dependency: Dependency, pythons: PythonSet = ANY_PYTHON, scope: Scope = MAIN
    ) -> Iterator[tuple[Dependency, PythonSet]]:
        rest = pythons & self._pythons(dependency)
        for source in self.tables.sources.get(dependency.name, ()):
            if source.scope in (None, scope) and (covered := rest & self._holds(source.marker)):
                yield dependency.taken_from(source.read()), covered
                rest -= covered
        if rest:
            yield dependency, rest

    def _listed(self, scope: Scope) -> list[Dependency]:
        return [dependency for listing in self.tables.lists[scope].listings for dependency in listing()]

    def _is_the_project(self, dependency: Dependency) -> bool:
        return dependency.name == self.tables.name and not dependency.address

    def _pythons(self, dependency: Dependency) -> PythonSet:
        return self._holds(Text(dependency.marker, dependency.origin))

    def _holds(self, marker: Text) -> PythonSet:
        return pythons_of(marker, self.platform, self.names("extra"))
