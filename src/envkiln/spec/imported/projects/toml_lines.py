"""Finds the line number of each value in a TOML file, which tomllib does not report."""

import re
import tomllib
from collections.abc import Iterator

from envkiln.spec.imported.lines.marks import KeyPath

_TOKEN = re.compile(
    r"""
      "{3}(?:[^"\\]++|\\.|"(?!""))*+"{3,5}
    | '{3}.*?'{3,5}
    | "(?:[^"\\]++|\\.)*+"
    | '[^']*'
    | \#[^\n]*
    | \d{4}-\d\d-\d\d[ ]\d\d:[\w:+-]+
    | [\w:+-]+
    | [][{}=,\n]
    """,
    re.VERBOSE | re.DOTALL,
)


def lines_of(text: str) -> dict[KeyPath, int]:
    """Return the line number of each key path in a TOML text. The text must be valid TOML."""
    return _Scanner(text).document()


def _tokens(text: str) -> Iterator[tuple[str, int]]:
    """Yield the TOML tokens with their line numbers. Comments and dots are skipped, so a float is two tokens."""
    line = 1
    for token in _TOKEN.findall(text):
        if token[0] != "#":
            yield token, line
        line += token.count("\n")


class _Scanner:
    def __init__(self, text: str) -> None:
        self.tokens = _tokens(text)
        self.token, self.line = "\n", 1
        self.lines: dict[KeyPath, int] = {}
        self.last_items: dict[KeyPath, int] = {}
        """The index of the latest item in each TOML array of tables. A header `[a.b]` refers to the latest `[[a]]`."""

    def advance(self) -> None:
        self.token, self.line = next(self.tokens, ("", self.line))

    def document(self) -> dict[KeyPath, int]:
        table: KeyPath = ()
        while self.token:
            if self.token in ("\n", "]"):
                self.advance()
            elif self.token == "[":
                table = self.header()
            else:
                self.pair(table)
        return self.lines

    def header(self) -> KeyPath:
        self.advance()
        if is_array := self.token == "[":
            self.advance()
        path = self.key(())
        if is_array:
            self.last_items[path] = self.last_items.get(path, -1) + 1
            path = (*path, self.last_items[path])
        self.lines[path] = self.line
        return path

    def key(self, path: KeyPath) -> KeyPath:
        while self.token not in ("=", "]", ""):
            if path in self.last_items:
                path = (*path, self.last_items[path])
            path = (*path, tomllib.loads(f"key = {self.token}")["key"] if self.token[0] in "\"'" else self.token)
            self.lines.setdefault(path, self.line)
            self.advance()
        return path

    def pair(self, table: KeyPath) -> None:
        path = self.key(table)
        self.advance()
        self.value(path)

    def value(self, path: KeyPath) -> None:
        self.lines[path] = self.line
        if not (closing := {"[": "]", "{": "}"}.get(self.token)):
            while self.token not in (",", "]", "}", "\n", ""):
                self.advance()
            return
        self.advance()
        count = 0
        while self.token not in (closing, ""):
            if self.token in (",", "\n"):
                self.advance()
            elif closing == "}":
                self.pair(path)
            else:
                self.value((*path, count))
                count += 1
        self.advance()
