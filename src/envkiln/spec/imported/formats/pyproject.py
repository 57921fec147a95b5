"""Reads pyproject.toml, including the tables of uv, Poetry and pixi.

The project's own package is not included: `envkiln import` adds it under `pip`.
"""

import re
from pathlib import Path

from packaging.utils import canonicalize_name

from envkiln.spec.imported.lines.choices import known_names, note_of_others
from envkiln.spec.imported.lines.declared import Declared, NoPackageList, Note, UserFile
from envkiln.spec.imported.local_projects import LocalProjects
from envkiln.spec.imported.pixi.environment import ManifestEnvironment, environments_of
from envkiln.spec.imported.pixi.tables import take_pixi
from envkiln.spec.imported.poetry.tables import PoetryTables
from envkiln.spec.imported.projects.dependency import normalized, specifiers
from envkiln.spec.imported.projects.other_indexes import take_other_indexes
from envkiln.spec.imported.projects.pip_collector import PipCollector
from envkiln.spec.imported.projects.project_selection import ProjectSelection
from envkiln.spec.imported.projects.project_tables import MAIN, ProjectTables, Scope, is_dynamic
from envkiln.spec.imported.projects.pythons import ANY_PYTHON
from envkiln.spec.imported.projects.toml_values import parse_toml
from envkiln.spec.imported.uv.settings import check_conflicts, take_uv_settings
from envkiln.spec.imported.uv.workspace import UvWorkspace
from envkiln.spec.language.document import Text

DESCRIPTION = "pyproject.toml"
RANK = 50
LARGEST_MB = 1
NAMES = ("pyproject.toml",)

_OWN_TABLE = re.compile(r"^\[+(project|dependency-groups|tool\.(poetry|pixi|uv))[].]", re.MULTILINE)


def recognises(path: Path, text: str) -> bool:
    return path.name in NAMES or (path.suffix == ".toml" and bool(_OWN_TABLE.search(text)))


def read(file: UserFile) -> Declared:
    document = parse_toml(file.path, file.text)
    declared = Declared(documents=[document.marks])
    tool, lines = document["tool"], PipCollector(declared, file.platform)
    projects, workspace = LocalProjects(lines), UvWorkspace.around(document, declared.files)
    tables = projects.tables(document, workspace)
    _check_has_dependencies(tables, declared)
    selection = ProjectSelection(tables, file.platform)
    environment = _choose(file, selection)
    extras, groups = selection.names("extra"), selection.names("group")
    check_conflicts(workspace.root["tool"]["uv"]["conflicts"], tables.name, extras, groups)
    declared.name, declared.python = tables.name or None, _python(tables, groups)
    projects.add(selection.dependencies())
    if not tables.name and (members := tool["uv"]["workspace"]):
        projects.add((workspace.member(name, members.origin), ANY_PYTHON) for name in workspace.members)
    if environment:
        take_pixi(environment, projects, file.rules)
    root = ProjectSelection(ProjectTables(workspace.root, sources=workspace.sources(workspace.root)), file.platform)
    take_uv_settings(workspace, document, root, lines, file.rules)
    PoetryTables(tool["poetry"], declared.notes).take_sources(lines)
    if file.rules.keeps_names_private:
        take_other_indexes(tool, lines)
    declared.notes += note_of_others(
        extra=(tables.names("extra"), extras),
        group=(tables.names("group"), groups),
        environment=(environments_of(tool["pixi"]), ["default", environment.name if environment else ""]),
    )
    lines.finish()
    declared.files = [path for path in declared.files if path.resolve() != file.path.resolve()]
    return declared


def _check_has_dependencies(tables: ProjectTables, declared: Declared) -> None:
    document, tool = tables.document, tables.document["tool"]
    hint = "list them in `project.dependencies`, or name a requirements file instead"
    if is_dynamic(document, "dependencies") and MAIN not in tables.lists:
        cause = "only the project's build code knows its dependencies"
        raise NoPackageList(cause, hint=hint, origin=document["project"]["dynamic"].origin)
    if not (tables.lists or document["project"] or tool["poetry"] or tool["pixi"] or tool["uv"]["workspace"]):
        raise NoPackageList("the file lists no dependencies", hint=hint, origin=document.origin)
    if is_dynamic(document, "optional-dependencies") and not tables.names("extra"):
        text = "the project's extras are computed when it is built, so none can be chosen"
        declared.notes.append(Note(document["project"]["dynamic"].origin, text))


def _choose(file: UserFile, selection: ProjectSelection) -> ManifestEnvironment | None:
    """Select the chosen extras and groups.

    If the file has pixi tables, return the chosen pixi environment. A name under `groups` means a pixi environment if
    there is one with that name.
    """
    tables, pixi = selection.tables, selection.tables.document["tool"]["pixi"]
    environments = {"default", *environments_of(pixi)} if pixi else set()
    known_names(file.groups, {*environments, *tables.names("group")}, "group", file.path.name)
    scopes = [selection.scope("extra", name) for name in file.extras]
    scopes += (selection.scope("group", name) for name in file.groups if canonicalize_name(name) not in environments)
    if not pixi:
        selection.take([MAIN, *scopes])
        return None
    typed = [name for name in file.groups if canonicalize_name(name) in environments]
    environment = ManifestEnvironment.chosen(pixi, file.platform, typed)
    environment.check([*tables.names("extra"), *tables.names("group")])
    scopes += (
        Scope(kind, canonicalize_name(name)) for name in environment.feature_names for kind in ("extra", "group")
    )
    selection.take([MAIN, *scopes] if environment.has_default_feature else scopes)
    return environment


def _python(tables: ProjectTables, groups: list[str]) -> Text | None:
    """Return the Python range that the project requires, narrowed by the `requires-python` that uv lets a group set."""
    settings = tables.document["tool"]["uv"]["dependency-groups"].handled().entries()
    of_groups = [
        specifiers(table["requires-python"].text("")) for name, table in settings if normalized(name) in groups
    ]
    ranges = [one for one in (tables.python, *of_groups) if one]
    return Text(",".join(ranges), ranges[0].origin) if ranges else None
