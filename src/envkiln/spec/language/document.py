"""Reads YAML without converting types. Every scalar stays the text that the user typed, and knows its position."""

import difflib
import json
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, Self

import yaml

from envkiln.base.errors import ErrorCollector, InputError, Origin, address_in, shown
from envkiln.base.limits import read_at_most

MAX_VALUES = 1_000_000
MAX_DEPTH = 40
MAX_ALIASED_VALUES = 200_000
MAX_ALIASED_CHARACTERS = 20_000_000


class Text(str):
    """A YAML scalar as a string with its position in the file. `3.10` stays "3.10", and `no` stays "no"."""

    origin: Origin

    def __new__(cls, value: str, origin: Origin) -> Self:
        text = super().__new__(cls, value)
        text.origin = origin
        return text

    def __reduce__(self) -> tuple[Any, ...]:
        return Text, (str(self), self.origin)

    def as_path(self) -> Path:
        """Return the text as a path. A relative path starts at the folder of the file that contains the text."""
        return Path(os.path.normpath(self.origin.file.parent / os.path.expanduser(self)))


class Table(dict[Text, Any]):
    origin: Origin


class Items(list[Any]):
    """A YAML list with its null items removed."""

    nulls: dict[int, Origin]
    """The positions of the explicit `null` items, by their index in the original list. An axis reads them as `none`."""


def hint_for_missing(path: Path) -> str:
    """Return the hint for a path that can't be read. It suggests a similar name if the path's folder has one."""
    if address_in(path):
        return "name a local file or folder here, not a URL"
    with suppress(OSError, ValueError):
        nearest = difflib.get_close_matches(path.name, os.listdir(path.parent), n=1, cutoff=0.8)
        if nearest and nearest != [path.name]:
            return f"did you mean '{nearest[0]}'?"
    return "paths are relative to the file that names them"


def read_text(path: Path, named_at: Origin | None = None, largest_mb: int = 1) -> str:
    try:
        data = read_at_most(path, largest_mb)
    except OSError as error:
        to_start = "start a project with `envkiln init` or `envkiln import`, or name another file with -f"
        hint = hint_for_missing(path) if named_at else to_start
        raise InputError(f"can't read {shown(path)}: {error.strerror}", hint=hint, origin=named_at) from None
    try:
        # Detect the encoding from the byte-order mark, because PowerShell's `>` writes UTF-16.
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        origin = Origin(path, data.count(b"\n", 0, error.start) + 1)
        raise InputError("the file is not UTF-8 text", hint="save it as UTF-8", origin=origin) from None


def read_document(path: Path, errors: ErrorCollector | None = None) -> Table:
    return parse_document(path, read_text(path), errors)


def parse_document(path: Path, text: str, errors: ErrorCollector | None = None) -> Table:
    """Parse a YAML mapping. If `errors` is given, record duplicate keys there instead of raising."""
    duplicates = ErrorCollector() if errors is None else errors
    try:
        document = _Reader(path, yaml.parse(text, Loader=yaml.CBaseLoader), duplicates).document()
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        hint = "indent with spaces, and quote a value that contains ': ' or starts with a symbol"
        raise InputError(f"not valid YAML: {error.problem}", hint=hint, origin=_origin(path, mark)) from None
    except yaml.reader.ReaderError as error:
        origin = Origin(path, text.encode().count(b"\n", 0, error.position) + 1)
        raise InputError(f"not valid YAML: {error.reason}", hint="save it as UTF-8", origin=origin) from None
    if not isinstance(document, Table):
        hint = "the top level of the file must be a mapping, not a list or plain text, and it can't be empty"
        raise InputError("expected `key: value` lines", hint=hint, origin=Origin(path))
    if errors is None:
        duplicates.raise_if_any()
    return document


def _origin(path: Path, mark: Any) -> Origin:
    return Origin(path, mark.line + 1, mark.column + 1)


class _Anchored(NamedTuple):
    value: Any
    values: int
    characters: int
    height: int


class _Reader:
    """A builder of values from YAML parser events.

    Working on events lets it enforce size limits before aliases expand.
    """

    def __init__(self, path: Path, events: Iterator[yaml.Event], duplicates: ErrorCollector) -> None:
        self.duplicates = duplicates
        self.path = path
        self.events = events
        self.anchors: dict[str, _Anchored] = {}
        self.values = self.characters = 0
        self.aliased_values = self.aliased_characters = 0
        self.deepest = 0
        """The greatest depth within the value that is being read, with its aliases expanded."""

    def document(self) -> Any:
        documents = []
        for event in self.events:
            if isinstance(event, yaml.NodeEvent) and (value := self.value(event, depth=0)) is not None:
                documents.append(value)
                if len(documents) > 1:
                    raise self.error(event, "the file has a second YAML document", "remove the `---` line above it")
        return documents[0] if documents else None

    def value(self, event: Any, depth: int) -> Any:
        if isinstance(event, yaml.AliasEvent):
            return self.alias(event, depth)
        values, characters, deepest = self.values, self.characters, self.deepest
        self.values, self.deepest = values + 1, depth
        if depth > MAX_DEPTH:
            raise self.error(event, f"values are nested more than {MAX_DEPTH} deep", "check the brackets")
        if self.values > MAX_VALUES:
            raise self.error(event, f"the file has more than {MAX_VALUES:,} values", "check that it is the right file")
        value: Any
        if isinstance(event, yaml.ScalarEvent):
            self.characters += len(event.value)
            is_null = not event.style and event.value in ("", "~", "null")
            value = None if is_null else Text(event.value, _origin(self.path, event.start_mark))
        elif isinstance(event, yaml.SequenceStartEvent):
            value = self.items(depth + 1)
        else:
            value = self.table(event, depth + 1)
        if event.anchor:
            sizes = self.values - values, self.characters - characters, self.deepest - depth
            self.anchors[event.anchor] = _Anchored(value, *sizes)
        self.deepest = max(deepest, self.deepest)
        return value

    def alias(self, event: yaml.AliasEvent, depth: int) -> Any:
        if event.anchor not in self.anchors:
            raise self.error(event, f"unknown alias *{event.anchor}", "quote a value that starts with *")
        value, values, characters, height = self.anchors[event.anchor]
        self.values, self.aliased_values = self.values + values, self.aliased_values + values
        self.characters, self.aliased_characters = self.characters + characters, self.aliased_characters + characters
        self.deepest = max(self.deepest, depth + height)
        if self.deepest > MAX_DEPTH:
            raise self.error(event, f"aliases nest values more than {MAX_DEPTH} deep", "use fewer nested aliases")
        if self.aliased_values > MAX_ALIASED_VALUES or self.aliased_characters > MAX_ALIASED_CHARACTERS:
            most = f"{MAX_ALIASED_VALUES:,} values or {MAX_ALIASED_CHARACTERS:,} characters"
            raise self.error(event, f"aliases expand to more than {most}", "put shared settings under `defaults`")
        return value

    def items(self, depth: int) -> Items:
        items = Items()
        items.nulls = {}
        for event in self.children():
            if (item := self.value(event, depth)) is not None:
                items.append(item)
            elif getattr(event, "value", ""):
                items.nulls[len(items) + len(items.nulls)] = _origin(self.path, event.start_mark)
        return items

    def table(self, start: yaml.Event, depth: int) -> Table:
        table, merged = Table(), []
        table.origin = _origin(self.path, start.start_mark)
        for event in self.children():
            key, value = self.value(event, depth), self.value(next(self.events), depth)
            if not isinstance(key, Text):
                raise self.error(event, "a key must be text", "quote a value that starts with { or [")
            if key == "<<":
                merged += (others := value if isinstance(value, list) else [value])
                if not all(isinstance(other, Table) for other in others):
                    raise self.error(event, "`<<` takes mappings", "give it the alias of a mapping")
            elif key in table:
                first = next(existing for existing in table if existing == key).origin.line
                self.duplicates.add(
                    self.error(event, f"duplicate key '{key}'", f"merge it with the one on line {first}")
                )
            else:
                table[key] = value
        for inherited in merged:
            table.update({key: value for key, value in inherited.items() if key not in table})
        return table

    def children(self) -> Iterator[yaml.Event]:
        while not isinstance(event := next(self.events), yaml.CollectionEndEvent):
            yield event

    def error(self, event: yaml.Event, cause: str, hint: str) -> InputError:
        return InputError(cause, hint=hint, origin=_origin(self.path, event.start_mark))
