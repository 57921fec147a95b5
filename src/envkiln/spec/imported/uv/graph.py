"""Follows the dependencies in a uv.lock, as `uv sync --frozen` does, for all Python versions in one pass."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

from envkiln.base.platforms import Platform
from envkiln.spec.imported.projects.dependency import normalized
from envkiln.spec.imported.projects.project_tables import MAIN, Scope
from envkiln.spec.imported.projects.pythons import ANY_PYTHON, PythonSet, pythons_of
from envkiln.spec.imported.projects.toml_values import TomlValue

Node = tuple[int, Scope]
"""A package's position in uv.lock, and which of its dependency lists is meant: the main one, an extra or a group."""

_TABLES = {"extra": "optional-dependencies", "group": "dev-dependencies"}


@dataclass
class UvGraph:
    packages: list[TomlValue]
    platform: Platform
    reached: dict[Node, PythonSet] = field(default_factory=dict)

    @cached_property
    def names(self) -> list[str]:
        return [normalized(package["name"].text()) for package in self.packages]

    def walk(self, roots: Iterable[Node], requirements: Iterable[TomlValue] = ()) -> None:
        """Follow uv.lock's dependencies from `roots`, and store each package's Python versions in `reached`.

        `requirements` are more starting points: the dependencies of a workspace root that is not itself a project.
        """
        start = [(node, ANY_PYTHON) for node in roots]
        for requirement in requirements:
            pythons = pythons_of(requirement["marker"].text(""), self.platform)
            for place in self._by_name[normalized(requirement["name"].text())]:
                extras = (Scope("extra", normalized(extra)) for extra in requirement["extras"].texts())
                start += (((place, scope), pythons & self._forks(place)) for scope in (MAIN, *extras))
        # A marker can test which of several conflicting extras is active, and a dependency can activate an extra. So
        # repeat the walk until no more become active.
        active = {self._label(node) for node, _ in start}
        while True:
            self._walk(start, active)
            if (found := set(map(self._label, self.reached))) <= active:
                return
            active |= found

    def _walk(self, start: list[tuple[Node, PythonSet]], active: set[str]) -> None:
        self.reached, pending = {}, list(start)
        labels = frozenset(active)
        while pending:
            node, pythons = pending.pop()
            if not (added := pythons - self.reached.get(node, PythonSet())):
                continue
            self.reached[node] = self.reached.get(node, PythonSet()) | added
            package, scope = self.packages[node[0]], node[1]
            for edge in (
                package["dependencies"] if scope == MAIN else package[_TABLES[scope.kind]][scope.name]
            ).elements():
                place, marker = self._target(edge), edge["marker"].text("")
                nodes = [(place, MAIN), *((place, Scope("extra", extra)) for extra in edge["extra"].texts())]
                chosen = labels.union(map(self._label, nodes)) if "extra" in marker else ()
                pending += ((other, added & pythons_of(marker, self.platform, chosen)) for other in nodes)

    def _label(self, node: Node) -> str:
        """Return the name that uv.lock's markers use for a package's extra or group."""
        name, scope = self.names[node[0]], node[1]
        return f"{scope.kind}-{len(name)}-{name}-{scope.name}" if scope.kind else f"project-{len(name)}-{name}"

    def _target(self, edge: TomlValue) -> int:
        """Return the index of the package that a dependency refers to.

        uv gives a version and source only if the name is ambiguous.
        """
        name = normalized(edge["name"].text())
        places = [
            place
            for place in self._by_name[name]
            if all(edge[key].data in (None, self.packages[place][key].data) for key in ("version", "source"))
        ]
        if len(places) != 1:
            raise edge.error(f"the lock has {len(places)} packages for this dependency on {name}", "it must have one")
        return places[0]

    def _forks(self, place: int) -> PythonSet:
        markers = self.packages[place]["resolution-markers"].texts()
        found = PythonSet() if markers else ANY_PYTHON
        for marker in markers:
            found |= pythons_of(marker, self.platform)
        return found

    @cached_property
    def _by_name(self) -> dict[str, list[int]]:
        places = defaultdict(list)
        for place, name in enumerate(self.names):
            places[name].append(place)
        return places
