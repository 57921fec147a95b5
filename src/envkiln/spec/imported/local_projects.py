"""Collects an imported project's dependencies, following those that are local folders into their pyproject.toml."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from envkiln.base.errors import InputError
from envkiln.spec.imported.poetry.tables import PoetryTables
from envkiln.spec.imported.projects.dependency import Dependency
from envkiln.spec.imported.projects.pip_collector import PipCollector
from envkiln.spec.imported.projects.project_selection import ProjectSelection
from envkiln.spec.imported.projects.project_tables import MAIN, ProjectTables, Scope, standard_tables
from envkiln.spec.imported.projects.pythons import PythonSet
from envkiln.spec.imported.projects.toml_values import TomlValue, read_toml
from envkiln.spec.imported.uv.workspace import UvWorkspace
from envkiln.spec.language.requirement_files import DEEPEST_INCLUDE


@dataclass
class LocalProjects:
    lines: PipCollector
    _depth: int = 0
    _selections: dict[Path, ProjectSelection] = field(default_factory=dict)

    def tables(self, document: TomlValue, workspace: UvWorkspace) -> ProjectTables:
        declared = self.lines.declared
        tables = standard_tables(document, declared.files)
        tables.sources = workspace.sources(document)
        PoetryTables(document["tool"]["poetry"], declared.notes).add_to(tables)
        return tables

    def add(self, dependencies: Iterable[tuple[Dependency, PythonSet]]) -> None:
        for dependency, pythons in dependencies:
            folder = dependency.folder
            if pythons and folder and os.path.isfile(folder / "pyproject.toml"):
                self._add_folder(dependency, pythons, self._selection(folder / "pyproject.toml"))
            else:
                self.lines.add(dependency, pythons)

    def _add_folder(self, dependency: Dependency, pythons: PythonSet, selection: ProjectSelection) -> None:
        is_package = dependency.is_package
        if is_package is None:
            is_package = selection.tables.document["tool"]["uv"]["package"].flag(True)
        if is_package:
            self.lines.add(dependency, pythons)
        before = dict(selection.taken)
        selection.take([MAIN, *(Scope("extra", extra) for extra in dependency.extras)], pythons)
        if selection.taken != before:
            # Package metadata omits `tool.uv.sources`, so a public project with the same name could replace a local
            # one. Add the dependencies that have their own source explicitly.
            found = list(selection.dependencies())
            if self._depth >= DEEPEST_INCLUDE:
                cause = f"local projects depend on each other more than {DEEPEST_INCLUDE} deep"
                raise InputError(cause, hint="list them in one workspace instead", origin=dependency.origin)
            self._depth += 1
            self.add((one, pythons) for one, pythons in found if not is_package or one.address or one.index)
            self._depth -= 1

    def _selection(self, path: Path) -> ProjectSelection:
        if (key := path.resolve()) not in self._selections:
            files = self.lines.declared.files
            document = read_toml(path, files)
            tables = self.tables(document, UvWorkspace.around(document, files))
            self._selections[key] = ProjectSelection(tables, self.lines.platform)
        return self._selections[key]
