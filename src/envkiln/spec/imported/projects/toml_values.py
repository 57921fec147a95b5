"""Reads TOML into values that know their line, and that raise InputError if they have the wrong type."""

import re
import tomllib
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any

from envkiln.base.errors import InputError, Origin, suggest
from envkiln.spec.imported.lines.marks import KeyPath, Marks
from envkiln.spec.imported.projects.toml_lines import lines_of
from envkiln.spec.language.document import Text, read_text

_MERGE_MARKER = re.compile(r"^<{7} ", re.MULTILINE)
_PLACE = re.compile(r" \(at (?:line (\d+), column (\d+)|end of document)\)")


@dataclass(slots=True)
class TomlValue:
    """A value in an imported TOML file, which knows its line.

    A missing value is falsy and reads as an empty table or list. Reads are tracked, so that the user can be told which
    keys the import ignored.
    """

    data: Any
    path: KeyPath
    marks: Marks

    def __bool__(self) -> bool:
        return self.data is not None

    def __getitem__(self, key: str) -> "TomlValue":
        self.marks.entered.add(self.path)
        return TomlValue(self._table().get(key), (*self.path, key), self.marks)

    def __str__(self) -> str:
        return f"`{'.'.join(key for key in self.path if isinstance(key, str))}`"

    @property
    def file(self) -> Path:
        return self.marks.file

    @property
    def origin(self) -> Origin:
        return self.marks.origin(self.path)

    def handled(self) -> "TomlValue":
        """Mark this TOML value and everything below it as used, so that it isn't reported to the user as ignored.

        Call this for a table that is read only if the user chooses it, or whose keys are checked separately.
        """
        self.marks.used.add(self.path)
        return self

    @property
    def is_table(self) -> bool:
        return isinstance(self.data, dict)

    @property
    def is_list(self) -> bool:
        return isinstance(self.data, list)

    def entries(self) -> Iterator[tuple[Text, "TomlValue"]]:
        for key in self._table():
            yield Text(key, self[key].origin), self[key]

    def elements(self) -> list["TomlValue"]:
        if self and not self.is_list:
            raise self._expected("a list", "write it in brackets: […]")
        self.marks.entered.add(self.path)
        return [TomlValue(item, (*self.path, at), self.marks) for at, item in enumerate(self.data or ())]

    def one_or_many(self) -> list["TomlValue"]:
        return [self] if self and not self.is_list else self.elements()

    def text(self, default: str | None = None) -> Text:
        data = self.handled().data if self else default
        if not isinstance(data, str):
            raise self._expected("a string", "write it in quotes")
        return Text(data.strip(), self.origin)

    def texts(self) -> list[Text]:
        return [element.text() for element in self.elements()]

    def scalar(self) -> Text:
        """Return a string, a number or a date as text."""
        return Text(str(self.data), self.origin) if isinstance(self.handled().data, int | float | date) else self.text()

    def flag(self, default: bool = False) -> bool:
        if self and not isinstance(self.data, bool):
            raise self._expected("true or false", "write true or false, without quotes")
        return bool(self.handled().data) if self else default

    def check_keys(self, known: Collection[str]) -> None:
        for key in self._table():
            if key not in known:
                raise self[key].error(f"unknown key '{key}' in {self}", suggest(key, known))

    def error(self, cause: str, hint: str) -> InputError:
        return InputError(cause, hint=hint, origin=self.origin)

    def _table(self) -> dict[str, Any]:
        if self and not self.is_table:
            raise self._expected("a table", "write it as { KEY = VALUE }, or under a [header]")
        return self.data or {}

    def _expected(self, kind: str, hint: str) -> InputError:
        if not self:
            return self.error(f"{self} is missing", f"add it as {kind}, or restore the file if it was cut off")
        return self.error(f"expected {kind} in {self}", hint)


def parse_toml(path: Path, text: str, hint: str = "check the quotes, commas and brackets up to this line") -> TomlValue:
    try:
        return TomlValue(data := tomllib.loads(text), (), Marks(path, data, lines_of(text)))
    except RecursionError:
        raise InputError("values are nested too deeply", hint="check the brackets", origin=Origin(path)) from None
    except ValueError as error:
        if marker := _MERGE_MARKER.search(text):
            origin = Origin(path, text.count("\n", 0, marker.start()) + 1)
            raise InputError("the file has a merge conflict", hint="finish the merge", origin=origin) from None
        origin = Origin(path, text.rstrip().count("\n") + 1)
        if (place := _PLACE.search(str(error))) and place[1]:
            origin = Origin(path, int(place[1]), int(place[2]))
        raise InputError(f"not valid TOML: {_PLACE.sub('', str(error))}", hint=hint, origin=origin) from None


def read_toml(path: Path, files: list[Path]) -> TomlValue:
    """Read a TOML file other than the one that the user named, and add its path to `files`."""
    if path not in files:
        files.append(path)
    return parse_toml(path, read_text(path, Origin(path)).replace("\r\n", "\n"))
