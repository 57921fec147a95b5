"""Reads a pyproject.toml's dependencies, extras and groups, from the standard tables and those of build backends."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple

from envkiln.base.errors import Origin, map_all
from envkiln.spec.imported.lines.declared import NoPackageList
from envkiln.spec.imported.projects.dependency import Dependency, normalized, parse_dependency, specifiers
from envkiln.spec.imported.projects.toml_values import TomlValue
from envkiln.spec.language.document import Text, read_text

Listing = Callable[[], list[Dependency]]
"""A function that parses a list of dependencies.

It runs only if the list is chosen, so a mistake in another extra does no harm.
"""


class Scope(NamedTuple):
    """The list that a dependency belongs to: the main dependencies, an extra or a group."""

    kind: str
    """"extra" or "group", or "" for the main dependencies."""
    name: str = ""


MAIN = Scope("")


@dataclass
class DependencyList:
    origin: Origin
    listings: list[Listing] = field(default_factory=list)
    included_groups: list[Text] = field(default_factory=list)


class SourceEntry(NamedTuple):
    """An entry of a table such as `tool.uv.sources`, which gives the URL, path or index that a dependency comes from.

    It applies to the Python versions that match its marker.
    """

    read: Callable[[], Dependency]
    marker: Text
    scope: Scope | None = None


@dataclass
class ProjectTables:
    document: TomlValue
    name: str = ""
    python: Text | None = None
    lists: dict[Scope, DependencyList] = field(default_factory=dict)
    sources: dict[str, list[SourceEntry]] = field(default_factory=dict)

    def list_for(self, scope: Scope, origin: Origin) -> DependencyList:
        return self.lists.setdefault(scope, DependencyList(origin))

    def names(self, kind: str) -> dict[str, Origin]:
        return {scope.name: listed.origin for scope, listed in self.lists.items() if scope.kind == kind}


def standard_tables(document: TomlValue, files: list[Path]) -> ProjectTables:
    project, tool = document["project"], document["tool"]
    tables = ProjectTables(document)
    if name := project["name"] or tool["poetry"]["name"]:
        # Poetry allows spaces in it.
        tables.name = re.sub(r"[-_.\s]+", "-", name.text()).lower()
    if project["requires-python"]:
        tables.python = specifiers(project["requires-python"].text())
    if project["dependencies"]:
        tables.list_for(MAIN, project.origin).listings.append(partial(_parsed, project["dependencies"].handled()))
    for extra, listed in project["optional-dependencies"].entries():
        tables.list_for(Scope("extra", normalized(extra)), extra.origin).listings.append(
            partial(_parsed, listed.handled())
        )
    for scope, paths in _dynamic(document):
        tables.list_for(scope, paths.origin).listings.append(partial(_from_files, paths, files))
    for group, listed in document["dependency-groups"].entries():
        found = tables.list_for(Scope("group", normalized(group)), group.origin)
        found.listings.append(partial(_parsed, listed.handled(), in_group=True))
        found.included_groups += (item["include-group"].text() for item in listed.elements() if item.is_table)
    if old_dev := tool["uv"]["dev-dependencies"]:
        tables.list_for(Scope("group", "dev"), old_dev.origin).listings.append(partial(_parsed, old_dev.handled()))
    return tables


def is_dynamic(document: TomlValue, key: str) -> bool:
    return key in document["project"]["dynamic"].texts()


def _parsed(listed: TomlValue, in_group: bool = False) -> list[Dependency]:
    items = (item for item in listed.elements() if not (in_group and item.is_table))
    return map_all(lambda item: parse_dependency(item.text()), items)


def _dynamic(document: TomlValue) -> Iterator[tuple[Scope, TomlValue]]:
    """Yield the requirements files from which a pyproject.toml takes its `dynamic` dependencies.

    Each comes with the list that it fills: the main dependencies, or an extra. The settings of setuptools and of
    Hatch's requirements plugin are understood.
    """
    setuptools = document["tool"]["setuptools"]["dynamic"]
    hatch = document["tool"]["hatch"]["metadata"]["hooks"]["requirements_txt"]
    paths = setuptools["dependencies"]["file"] or hatch["files"] or hatch["filename"]
    if is_dynamic(document, "dependencies") and paths:
        yield MAIN, paths
    if is_dynamic(document, "optional-dependencies"):
        for extra, table in setuptools["optional-dependencies"].entries():
            yield Scope("extra", normalized(extra)), table["file"]
        for extra, paths in hatch["optional-dependencies"].entries():
            yield Scope("extra", normalized(extra)), paths


def _from_files(paths: TomlValue, files: list[Path]) -> list[Dependency]:
    found = []
    for named in (path.text() for path in paths.one_or_many()):
        if "\0" in named:
            raise paths.error("a path has a NUL character", "remove it")
        if (path := named.as_path()) not in files:
            files.append(path)
        for number, physical in enumerate(read_text(path, named.origin).splitlines(), start=1):
            line = Text(re.sub(r"(^|\s)#.*", "", physical).strip(), Origin(path, number))
            if line.startswith("-") or line.endswith("\\"):
                cause = "a file of dynamic dependencies can't have pip's options"
                raise NoPackageList(cause, hint=f"name {path.name} instead of {paths.file.name}", origin=line.origin)
            if line:
                found.append(parse_dependency(line))
    return found
