"""Reads uv.lock. The result is what `uv sync --no-default-groups --no-install-project` would install."""

import re
from collections import defaultdict
from pathlib import Path
from urllib.parse import parse_qsl

from envkiln.base.errors import Origin
from envkiln.spec.imported.lines.choices import known_names, note_of_others
from envkiln.spec.imported.lines.declared import Declared, LockSource, UserFile
from envkiln.spec.imported.lines.generated import regenerated_by
from envkiln.spec.imported.projects.dependency import normalized, specifiers
from envkiln.spec.imported.projects.lock_files import check_format, check_platform, own_package_note, parse_lock
from envkiln.spec.imported.projects.pip_collector import PipCollector
from envkiln.spec.imported.projects.project_tables import MAIN, Scope
from envkiln.spec.imported.projects.pythons import PythonSet
from envkiln.spec.imported.projects.toml_values import TomlValue
from envkiln.spec.imported.uv.graph import UvGraph
from envkiln.spec.imported.uv.packages import flat_indexes_beside, locked_dependency
from envkiln.spec.imported.uv.settings import check_conflicts

DESCRIPTION = "uv.lock"
RANK = 10
LARGEST_MB = 50
NAMES = ("uv.lock",)

_START = re.compile(r"(#.*\n|\n)*version = \d+\n(revision = \d+\n)?requires-python = ")


def recognises(path: Path, text: str) -> bool:
    return path.name in NAMES or bool(_START.match(text))


def read(file: UserFile) -> Declared:
    with regenerated_by("uv lock", file):
        lock = parse_lock(file)
    check_format(lock["version"], newest=1)
    check_platform(lock["supported-markers"], file, "add the platform to `tool.uv.environments`, and run `uv lock`")
    with regenerated_by("uv lock", file):
        declared = Declared(python=specifiers(lock["requires-python"].text()), is_lock=True)
        graph = UvGraph(lock["package"].elements(), file.platform)
        project = next((place for place, package in enumerate(graph.packages) if _is_the_project(package)), None)
        roots = _members(lock, graph) if project is None else [project]
        known_extras, known_groups = _known(lock, [graph.packages[place] for place in roots])
    extras = known_names(file.extras, known_extras, "extra", file.path.name)
    groups = known_names(file.groups, known_groups, "group", file.path.name)
    with regenerated_by("uv lock", file):
        scopes = [MAIN, *(Scope("extra", name) for name in extras), *(Scope("group", name) for name in groups)]
        listed = [lock["manifest"]["requirements"], *(lock["manifest"]["dependency-groups"][name] for name in groups)]
        requirements = [requirement for one in listed for requirement in one.elements()]
        graph.walk(((place, scope) for place in roots for scope in scopes), requirements)
    for place in roots:
        active = [scope.name for other, scope in graph.reached if other == place and scope.kind == "extra"]
        check_conflicts(lock["conflicts"], graph.names[place], active, groups)
        extras += active
    if project is not None:
        declared.name = graph.names[project]
        if not graph.packages[project]["source"]["virtual"]:
            declared.notes.append(own_package_note(declared.name, graph.packages[project]))
    declared.notes += note_of_others(extra=(known_extras, extras), group=(known_groups, groups))
    with regenerated_by("uv lock", file):
        if project is not None or lock["manifest"]["members"]:
            recorded = None if project is None else _recorded(graph.packages[project])
            overridden = frozenset(
                normalized(one["name"].text()) for one in lock["manifest"]["overrides"].elements() if one["name"]
            )
            declared.made_from.append(
                LockSource(file.path.with_name("pyproject.toml"), "uv lock", overridden, recorded)
            )
        return _installed(graph, file, PipCollector(declared, file.platform))


def _is_the_project(package: TomlValue) -> bool:
    return any(package["source"][kind].data == "." for kind in ("editable", "virtual", "directory"))


def _recorded(project: TomlValue) -> frozenset[tuple[str, str]] | None:
    """Return the lock's copy of the project's requirements, or None for early versions of uv, which stored none."""
    if not (metadata := project["metadata"]):
        return None
    lists = [metadata["requires-dist"], *(listed for _, listed in metadata["requires-dev"].entries())]
    found = set()
    for entry in (entry for listed in lists for entry in listed.elements()):
        query = dict(parse_qsl(entry["git"].text("").partition("#")[0].partition("?")[2]))
        refs = (f"@{query[key]}" for key in ("rev", "tag", "branch") if key in query)
        details = ("", *map(normalized, entry["extras"].texts()), *refs)
        found |= {(normalized(entry["name"].text()), detail) for detail in details}
    return frozenset(found)


def _members(lock: TomlValue, graph: UvGraph) -> list[int]:
    """Return the indexes of the workspace's members among the lock's packages, for a root that is not itself a project.

    A script's lock has no members, and lists its requirements instead.
    """
    manifest = lock["manifest"]
    members = {normalized(name) for name in manifest["members"].texts()}
    if members - set(graph.names) or not (members or manifest["requirements"] or manifest["dependency-groups"]):
        raise lock["package"].error("the lock lacks its own project", "add it")
    return [place for place, name in enumerate(graph.names) if name in members]


def _known(lock: TomlValue, roots: list[TomlValue]) -> tuple[dict[str, Origin], dict[str, Origin]]:
    """Return the names of the project's extras and of its dependency groups in a uv.lock, with their positions.

    An extra or group with no packages appears only in the lock's `metadata` tables, so those are read too.
    """
    extras = [name for root in roots for name, _ in root["optional-dependencies"].entries()]
    extras += (name for root in roots for name in root["metadata"]["provides-extras"].texts())
    tables = [table for root in roots for table in (root["dev-dependencies"], root["metadata"]["requires-dev"])]
    groups = [name for table in (*tables, lock["manifest"]["dependency-groups"]) for name, _ in table.entries()]
    return {normalized(name): name.origin for name in extras}, {normalized(name): name.origin for name in groups}


def _installed(graph: UvGraph, file: UserFile, lines: PipCollector) -> Declared:
    installed: dict[int, PythonSet] = defaultdict(PythonSet)
    for (place, _), pythons in graph.reached.items():
        installed[place] |= pythons
    flat = {url.rstrip("/") for url in flat_indexes_beside(file, lines)}
    for place, pythons in sorted(installed.items()):
        if not (_is_the_project(package := graph.packages[place]) or package["source"]["virtual"]):
            dependency = locked_dependency(package, lines)
            if dependency.index and dependency.index.rstrip("/") in flat:
                lines.flat.add(dependency.index)
            lines.add(dependency, pythons)
    return lines.finish()
