"""Indexes one zip of advisories as an SQLite file, so that a scan reads only the records of its own packages."""

import sqlite3
import textwrap
import zlib
from collections.abc import Iterable
from contextlib import closing, suppress
from datetime import date
from pathlib import Path
from typing import Any, Self

from packaging.utils import canonicalize_name

from envkiln.base.atomic import replacing
from envkiln.base.errors import EnvkilnError, shown
from envkiln.judge.scan.data.osv import OsvRecord

PYPI = "PyPI"

_FORMAT = 3
_LONGEST_SUMMARY = 200
_TABLES = """
create table source (format, sha256);
create table records (id, record);
create table names (name collate nocase, id);
create table projects (project, ecosystem, id);
create table ecosystems (ecosystem primary key, newest);
"""
_LOOKUPS = """
create index by_id on records (id);
create index by_name on names (name);
create index by_project on projects (project);
"""
_NEWEST = "insert into ecosystems values (?, ?) on conflict do update set newest = max(newest, excluded.newest)"


def project_name(name: str, ecosystem: str) -> str:
    return canonicalize_name(name) if ecosystem == PYPI else name


class AdvisoryIndex:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._database = sqlite3.connect(f"{path.as_uri()}?immutable=1", uri=True, check_same_thread=False)

    @classmethod
    def if_sound(cls, path: Path, sha256: str | None = None) -> Self | None:
        """Open an SQLite index of advisories, or return None if it is damaged or out of date.

        It is out of date if it was not made from the zip with this `sha256`. An index in an earlier format lacks a few
        fields. So accept one only when no `sha256` is given, which means that there is no zip to index again.
        """
        with suppress(sqlite3.Error, EnvkilnError, ValueError):
            [(format, source)] = (index := cls(path))._rows("select format, sha256 from source")
            is_usable = (format, source) == (_FORMAT, sha256) if sha256 else format in range(_FORMAT + 1)
            return index if is_usable else None
        return None

    @classmethod
    def written(cls, path: Path, sha256: str, records: Iterable[OsvRecord]) -> Self:
        with replacing(path) as draft, closing(sqlite3.connect(draft)) as database:
            try:
                database.executescript(f"pragma journal_mode = off; {_TABLES}")
                database.execute("insert into source values (?, ?)", (_FORMAT, sha256))
                for record in records:
                    _add(record, database)
                database.executescript(_LOOKUPS)
            except sqlite3.Error as error:
                hint = "make room (`envkiln cache gc`), or set ENVKILN_CACHE"
                raise EnvkilnError(f"can't write {shown(path)}: {error}", hint=hint) from None
        return cls(path)

    def dates(self) -> dict[str, date]:
        """Return the date of each ecosystem's most recently changed record."""
        return {name: date.fromisoformat(day) for name, day in self._rows("select ecosystem, newest from ecosystems")}

    def size(self, ecosystem: str) -> int:
        return int(self._rows("select count(*) from projects where ecosystem = ?", ecosystem)[0][0])

    def ids_about(self, project: str) -> list[tuple[str, str]]:
        """Return the id and the ecosystem of each record about a project."""
        return self._rows("select id, ecosystem from projects where project = ?", project)

    def ids_called(self, name: str) -> list[str]:
        return [id for (id,) in self._rows("select id from names where name = ?", name)]

    def records(self, id: str) -> list[OsvRecord]:
        rows = self._rows("select record from records where id = ?", id)
        try:
            return [OsvRecord.model_validate_json(zlib.decompress(packed)) for (packed,) in rows]
        except zlib.error as error:
            raise self._damaged(error) from None

    def _rows(self, query: str, *values: str) -> list[Any]:
        try:
            return self._database.execute(query, values).fetchall()
        except sqlite3.DatabaseError as error:
            raise self._damaged(error) from None

    def _damaged(self, error: Exception) -> EnvkilnError:
        self.path.unlink(missing_ok=True)
        return EnvkilnError(f"the cached index of advisories was damaged ({error})", hint="run this again")


def _add(record: OsvRecord, database: sqlite3.Connection) -> None:
    summary = textwrap.shorten((record.summary or record.details)[: 2 * _LONGEST_SUMMARY], _LONGEST_SUMMARY)
    text = record.model_copy(update={"summary": summary, "details": ""}).model_dump_json(exclude_defaults=True)
    database.execute("insert into records values (?, ?)", (record.id, zlib.compress(text.encode(), 1)))
    names = {record.id, *record.aliases, *record.upstream}
    database.executemany("insert into names values (?, ?)", [(name, record.id) for name in names])
    for project in {affected.package for affected in record.affected if affected.package and not record.withdrawn}:
        name = project_name(project.name, project.ecosystem)
        database.execute("insert into projects values (?, ?, ?)", (name, project.ecosystem, record.id))
        database.execute(_NEWEST, (project.ecosystem, record.modified.date().isoformat()))
