"""Tracks which keys of a TOML or YAML file a reader used, so that no other key is silently ignored."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from envkiln.base.errors import Origin
from envkiln.base.facts import read_facts
from envkiln.base.globs import is_among

KeyPath = tuple[str | int, ...]


@dataclass
class Marks:
    file: Path
    data: Any
    lines: Mapping[KeyPath, int]
    tool: str = ""
    """The tool that the whole file configures, such as "uv" for uv.toml.

    The file's keys are then treated as if they were under `tool.NAME` in a pyproject.toml.
    """
    used: set[KeyPath] = field(default_factory=set)
    """The keys of the imported TOML or YAML file that the import has used. Everything below them counts as used too."""
    entered: set[KeyPath] = field(default_factory=set)
    """The tables of the imported file that the import has looked inside.

    Any other unused table is reported to the user once, instead of key by key.
    """

    def origin(self, path: KeyPath) -> Origin:
        """Return the position of a key. For a missing key, return the position of the nearest table that exists."""
        while path and path not in self.lines:
            path = path[:-1]
        return Origin(self.file, self.lines.get(path, 1))

    def unused(self) -> Iterator[tuple[Origin, str]]:
        """Yield the position and name of each unused key that could affect which packages are installed."""
        for path in self._unused_below((), self.data):
            keys = [key for key in path if isinstance(key, str)]
            # A key might be a URL, and locks store notes, which must not name hosts. So hide keys that are not plain
            # words.
            name = ".".join(key if re.fullmatch(r"[\w$-]+", key) else "…" for key in keys)
            yield self.origin(path), f"`{name}`"

    def _unused_below(self, path: KeyPath, data: Any) -> Iterator[KeyPath]:
        for key, value in data.items() if isinstance(data, dict) else enumerate(data):
            if (below := (*path, key)) in self.used or value is False or value in (None, [], {}):
                continue
            if self._is_inert(below, value):
                continue
            if isinstance(value, dict | list) and (below in self.entered or self._is_a_known_tool(below)):
                yield from self._unused_below(below, value)
            else:
                yield below

    def _is_a_known_tool(self, path: KeyPath) -> bool:
        return not self.tool and path[0] == "tool" and len(path) == 2 and path[1] in _inert_keys()

    def _is_inert(self, path: KeyPath, value: Any) -> bool:
        keys = [*(["tool", self.tool] if self.tool else []), *(key for key in path if isinstance(key, str))]
        if keys[0] != "tool" or len(keys) == 1:
            return is_among(".".join(keys), _inert_keys()["pyproject"])
        if keys[1] in _inert_keys():
            return len(keys) > 2 and is_among(".".join(keys[2:]), _inert_keys()[keys[1]])
        return not _lists_dependencies(value)


def _lists_dependencies(table: Any) -> bool:
    """Return whether an unknown tool's table lists dependencies. That distinguishes an installer from a linter."""
    pending = [table]
    for one in pending:
        if isinstance(one, dict):
            if any(key.endswith("dependencies") and isinstance(value, dict | list) for key, value in one.items()):
                return True
            pending += one.values()
    return False


@cache
def _inert_keys() -> dict[str, list[str]]:
    return read_facts(Path(__file__).with_name("inert_keys.yaml"), dict[str, list[str]])
