"""Reads poetry.lock. The result is what `poetry install --only main --no-root` would install."""

import os
import re
from dataclasses import replace
from pathlib import Path

from packaging.version import Version

from envkiln.base.errors import InputError, Origin
from envkiln.spec.imported.lines.choices import known_names, note_of_others
from envkiln.spec.imported.lines.declared import Declared, LockSource, UserFile
from envkiln.spec.imported.lines.generated import regenerated_by
from envkiln.spec.imported.poetry.tables import PoetryTables
from envkiln.spec.imported.poetry.versions import as_specifiers
from envkiln.spec.imported.poetry.walk import PoetryNeed, PoetryWalk
from envkiln.spec.imported.projects.dependency import (
    Dependency,
    git_address,
    normalized,
    path_address,
    with_subdirectory,
)
from envkiln.spec.imported.projects.lock_files import (
    check_format,
    limited_to_files,
    own_package_note,
    parse_lock,
    version_in,
)
from envkiln.spec.imported.projects.pip_collector import PipCollector
from envkiln.spec.imported.projects.project_selection import ProjectSelection
from envkiln.spec.imported.projects.project_tables import MAIN, ProjectTables, Scope, standard_tables
from envkiln.spec.imported.projects.pythons import PythonSet, pythons_of
from envkiln.spec.imported.projects.toml_values import TomlValue, read_toml
from envkiln.spec.language.document import Text

DESCRIPTION = "poetry.lock"
RANK = 14
LARGEST_MB = 50
NAMES = ("poetry.lock",)

_FIRST_WITH_MARKERS = Version("2.1")
_METADATA = re.compile(r"^\[metadata\]\n(?:.+\n)*?python-versions = ", re.MULTILINE)


def recognises(path: Path, text: str) -> bool:
    return path.name in NAMES or bool(_METADATA.search(text))


def read(file: UserFile) -> Declared:
    declared = Declared(is_lock=True, made_from=[LockSource(file.path.with_name("pyproject.toml"), "poetry lock")])
    with regenerated_by("poetry lock", file):
        lock = parse_lock(file)
        metadata, packages = lock["metadata"], lock["package"].elements()
        declared.python = as_specifiers(metadata["python-versions"].text(), "python", declared.notes) or None
        has_markers = bool(metadata["lock-version"]) and version_in(metadata["lock-version"]) >= _FIRST_WITH_MARKERS
        known_extras = {normalized(name): name.origin for name, _ in lock["extras"].entries()}
        known_groups = {normalized(name): name.origin for one in packages[::-1] for name in one["groups"].texts()}
    check_format(metadata["lock-version"], newest=2)
    if project := _project_beside(file, declared):
        known_groups = project.names("group") | known_groups
    elif not has_markers:
        hint = "put its pyproject.toml beside it, or run `poetry lock` with Poetry 2"
        raise InputError(
            "a lock from Poetry 1 doesn't say which packages are needed", hint=hint, origin=Origin(file.path)
        )
    extras = known_names(file.extras, known_extras, "extra", file.path.name)
    groups = ["main", *known_names(file.groups, {"main", *known_groups}, "group", file.path.name)]
    declared.notes += note_of_others(extra=(known_extras, extras), group=(known_groups, groups))
    lines = PipCollector(declared, file.platform)
    with regenerated_by("poetry lock", file):
        if project and not has_markers:
            installed = PoetryWalk(packages, file.platform).installed(_needs(project, file, extras, groups))
        else:
            installed = {place: _marked(package, file, extras, groups) for place, package in enumerate(packages)}
        old_files = {normalized(name): files for name, files in metadata["files"].entries()}
        for place, pythons in sorted(installed.items()):
            lines.add(_locked(packages[place], old_files), pythons)
        return lines.finish()


def _project_beside(file: UserFile, declared: Declared) -> ProjectTables | None:
    if not os.path.isfile(path := file.path.with_name("pyproject.toml")):
        return None
    document = read_toml(path, declared.files)
    poetry, tables = document["tool"]["poetry"], standard_tables(document, declared.files)
    PoetryTables(poetry, notes=[], keeps_alternatives=True).add_to(tables)
    declared.name = tables.name or None
    if tables.name and poetry["package-mode"].flag(True):
        declared.notes.append(own_package_note(tables.name, document["project"]["name"] or poetry["name"]))
    return tables


def _needs(project: ProjectTables, file: UserFile, extras: list[str], groups: list[str]) -> list[PoetryNeed]:
    selection = ProjectSelection(project, file.platform)
    selection.take([MAIN, *(Scope("extra", name) for name in extras), *(Scope("group", name) for name in groups)])
    return [
        PoetryNeed(one.name, Text(one.versions, one.origin), one.extras, pythons, one.index or one.address)
        for one, pythons in selection.dependencies()
    ]


def _marked(package: TomlValue, file: UserFile, extras: list[str], groups: list[str]) -> PythonSet:
    """Return the Python versions for which the chosen dependency groups need a package in poetry.lock.

    The package has either one environment marker, or a marker for each group.
    """
    markers, pythons = package["markers"], PythonSet()
    for group in package["groups"].texts():
        if normalized(group) in groups:
            pythons |= pythons_of((markers[group] if markers.is_table else markers).text(""), file.platform, extras)
    return pythons


def _locked(package: TomlValue, old_files: dict[str, TomlValue]) -> Dependency:
    """Convert a locked package to a dependency. Lock format 1 lists the files separately, in `old_files`."""
    name, source = normalized(package["name"].text()), package["source"]
    files = package["files"] or old_files.get(name, package["files"])
    found = limited_to_files(package, files.elements())
    subdirectory = source["subdirectory"].text("")
    match source["type"].text(""):
        case "git":
            commit = (source["resolved_reference"] or source["reference"]).text()
            return replace(found, address=git_address(source["url"].text(), commit, subdirectory), hashes=())
        case "url":
            return replace(found, address=with_subdirectory(source["url"].text(), subdirectory))
        case "file" | "directory":
            address = path_address(source["url"].text(), subdirectory)
            return replace(found, address=address, is_editable=package["develop"].flag())
    index = source["url"].text() if source else None
    return replace(found, versions=f"=={version_in(package['version'])}", index=index)
