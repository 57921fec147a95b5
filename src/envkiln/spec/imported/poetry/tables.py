"""Reads the `tool.poetry` tables of a pyproject.toml."""

import re
from dataclasses import dataclass, replace
from functools import partial

from envkiln.base.errors import suggest
from envkiln.spec.imported.lines.declared import Note
from envkiln.spec.imported.poetry.versions import as_specifiers, python_marker
from envkiln.spec.imported.projects.dependency import Dependency, address_in, all_of, normalized
from envkiln.spec.imported.projects.pip_collector import PipCollector
from envkiln.spec.imported.projects.project_tables import MAIN, ProjectTables, Scope, SourceEntry, is_dynamic
from envkiln.spec.imported.projects.toml_values import TomlValue
from envkiln.spec.language.document import Text
from envkiln.spec.language.requirements import requirement_name

_KEYS = (
    *("version", "extras", "optional", "python", "platform", "markers", "source", "allow-prereleases"),
    *("git", "rev", "tag", "branch", "subdirectory", "url", "path", "file", "develop", "allows-prereleases"),
)
_PRIORITIES = ("default", "primary", "secondary", "supplemental", "explicit")


@dataclass
class PoetryTables:
    poetry: TomlValue
    notes: list[Note]
    keeps_alternatives: bool = False
    """True to keep versions in Poetry's syntax, including `||`, for comparison with a lock."""

    def add_to(self, tables: ProjectTables) -> None:
        main = self.poetry["dependencies"]
        if main["python"]:
            python = as_specifiers(main["python"].text(), "python", self.notes)
            tables.python = Text(",".join(filter(None, (tables.python, python))), python.origin) or None
        if MAIN in tables.lists and not is_dynamic(tables.document, "dependencies"):
            self._add_sources(tables, main, None)
        elif main:
            tables.list_for(MAIN, main.origin).listings.append(partial(self._listed, main.handled(), is_main=True))
            if tables.names("extra"):
                self._add_sources(tables, main, None, only_optional=True)
        if not tables.names("extra"):
            for extra, names in self.poetry["extras"].entries():
                listed = tables.list_for(Scope("extra", normalized(extra)), extra.origin)
                listed.listings.append(partial(self._extra, names.handled()))
        standard_groups = tables.names("group")
        groups = [
            (name, group["dependencies"], group["include-groups"].texts())
            for name, group in self.poetry["group"].entries()
        ]
        if old_dev := self.poetry["dev-dependencies"]:
            groups.append((Text("dev", old_dev.origin), old_dev, []))
        for name, dependencies, included in groups:
            scope = MAIN if name == "main" else Scope("group", normalized(name))
            tables.list_for(scope, name.origin).included_groups += included
            if scope.name in standard_groups:
                self._add_sources(tables, dependencies, scope)
            else:
                tables.lists[scope].listings.append(partial(self._listed, dependencies.handled()))

    def take_sources(self, lines: PipCollector) -> None:
        """Add the package indexes under `tool.poetry.source` to `lines`.

        As in Poetry, a primary index replaces PyPI unless PyPI is listed too.
        """
        lines.searched += self._searched_indexes()
        if (sources := self._searched_sources()) and not any(map(_is_public, sources)):
            lines.declared.replacing_index = _url(sources[0])
        for source in self.poetry["source"].elements():
            source["name"].handled()
            source["url"].handled()  # An explicit source's URL is read where a dependency names it.

    def _searched_indexes(self) -> list[Text]:
        """Return the URLs of the indexes in search order. PyPI is listed only if another index comes after it."""
        sources = self._searched_sources()
        return [_url(source) for source in (sources[:-1] if sources and _is_public(sources[-1]) else sources)]

    def _searched_sources(self) -> list[TomlValue]:
        ranked = [(self._priority(source), source) for source in self.poetry["source"].elements()]
        if not any(rank <= _PRIORITIES.index("primary") or _is_public(source) for rank, source in ranked):
            ranked.append((_PRIORITIES.index("primary"), self.poetry["source"]))
        return [source for rank, source in sorted(ranked, key=lambda one: one[0]) if _PRIORITIES[rank] != "explicit"]

    def _add_sources(
        self, tables: ProjectTables, table: TomlValue, scope: Scope | None, *, only_optional: bool = False
    ) -> None:
        """Record where each dependency in a Poetry table comes from (its URL, path or index) in `tables.sources`.

        If the project also has a standard list such as `project.dependencies`, Poetry's entries only add these details
        to that list.
        """
        listed = _names_in_standard_lists(tables.document)
        for name, entry in _entries(table):
            if normalized(name) in listed:
                entry.handled()
            if not only_optional or is_optional(entry):
                source = SourceEntry(partial(self._dependency, name, entry), marker_of(entry), scope)
                tables.sources.setdefault(normalized(name), []).append(source)

    def _listed(self, table: TomlValue, is_main: bool = False) -> list[Dependency]:
        entries = _entries(table)
        return [self._dependency(name, entry) for name, entry in entries if not (is_main and is_optional(entry))]

    def _extra(self, names: TomlValue) -> list[Dependency]:
        entries, found = _entries(self.poetry["dependencies"]), []
        for typed in names.texts():
            wanted = normalized(Text(re.split(r"[^\w.-]", typed)[0], typed.origin))
            if not (same := [self._dependency(name, entry) for name, entry in entries if normalized(name) == wanted]):
                self.notes.append(Note(typed.origin, f"{wanted} is not among the dependencies, so Poetry ignores it"))
            found += same
        return found

    def _dependency(self, name: Text, entry: TomlValue) -> Dependency:
        constraint = constraint_of(entry)
        versions = constraint if self.keeps_alternatives else as_specifiers(constraint, name, self.notes)
        found = Dependency(normalized(name), entry.origin, versions)
        if not entry.is_table:
            return found
        entry.check_keys(_KEYS)
        if entry["allow-prereleases"].flag() and not re.search(r"\d(a|b|rc|\.dev)\d", found.versions):
            # A prerelease in a version bound allows prereleases for this project only.
            found = replace(found, versions=",".join(filter(None, (found.versions, ">=0.dev0"))))
        return replace(
            found,
            extras=tuple(map(normalized, entry["extras"].texts())),
            marker=marker_of(entry),
            address=address_in(entry),
            is_editable=entry["develop"].flag(),
            index=self._index(entry["source"]) if entry["source"] else None,
        )

    def _index(self, name: TomlValue) -> Text | None:
        known = {source["name"].text().lower(): source for source in self.poetry["source"].elements()}
        if (wanted := name.text().lower()) == "pypi":
            return _public_index(name) if self._searched_indexes() else None
        if wanted not in known:
            hint = suggest(wanted, known) if known else "add a [[tool.poetry.source]] with this `name` and a `url`"
            raise name.error(f"there is no source named '{name.text()}'", hint)
        return _url(known[wanted])

    @staticmethod
    def _priority(source: TomlValue) -> int:
        flagged = next((flag for flag in ("default", "secondary") if source[flag].flag()), "primary")
        if (priority := source["priority"].text(flagged).lower()) not in _PRIORITIES:
            raise source["priority"].error(f"unknown priority '{priority}'", suggest(priority, _PRIORITIES))
        return _PRIORITIES.index(priority)


def constraint_of(entry: TomlValue) -> Text:
    return entry["version"].text("*") if entry.is_table else entry.text()


def marker_of(entry: TomlValue) -> Text:
    if not entry.is_table:
        return Text("", entry.origin)
    systems = " or ".join(
        " and ".join(f'sys_platform {test or "=="} "{name}"' for test, name in re.findall(r"([=!]=)?\s*(\w+)", option))
        for option in re.split(r"\|\|?", entry["platform"].text(""))
    )
    python = python_marker(entry["python"].text("*"))
    return Text(all_of(entry["markers"].text(""), python, systems), entry.origin)


def _names_in_standard_lists(document: TomlValue) -> set[str]:
    project = document["project"]
    tables = (project["optional-dependencies"], document["dependency-groups"])
    lists = [project["dependencies"], *(listed for table in tables for _, listed in table.entries())]
    return {requirement_name(line) for one in lists if one.is_list for line in one.data if isinstance(line, str)}


def _entries(table: TomlValue) -> list[tuple[Text, TomlValue]]:
    """Return the name and value of each dependency in a Poetry table, except `python`.

    A project may have several entries, each for different Python versions or platforms.
    """
    return [
        (name, entry) for name, value in table.entries() if name.lower() != "python" for entry in value.one_or_many()
    ]


def is_optional(entry: TomlValue) -> bool:
    return entry.is_table and entry["optional"].flag()


def _is_public(source: TomlValue) -> bool:
    return not source.is_table or source["name"].text().lower() == "pypi"


def _url(source: TomlValue) -> Text:
    return _public_index(source) if _is_public(source) else source["url"].text()


def _public_index(named_by: TomlValue) -> Text:
    from pypi_simple import PYPI_SIMPLE_ENDPOINT  # slow to import

    return Text(PYPI_SIMPLE_ENDPOINT, named_by.origin)
