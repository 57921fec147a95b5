"""Writes an environment's keys as YAML, with a comment that gives the Dockerfile's line of each value."""

import itertools
import json
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from envkiln.lock.importing.dockerfile.drafting.draft import Traced
from envkiln.lock.importing.dockerfile.drafting.python_packages import LocalLine
from envkiln.lock.importing.matrix_text import Value

_WIDTH = 100
_PLAIN = re.compile(r"(?!(null|Null|NULL)$)(?:[\w./$]|-[\w-])(?:[\w./=<>+@*$!~ -]|:(?=\S))*(?<! )", re.ASCII)
_FITS_A_BLOCK = re.compile(r"\S(?:[\t\n -~]|[^\W\x85\u2028\u2029])*")


@dataclass(frozen=True)
class EnvironmentText:
    folder: Path
    """The folder of the matrix, to which paths are made relative."""
    dockerfile: str

    def meaning(self, value: Any) -> Value:
        """Return the plain data that parsing the YAML written for `value` must produce."""
        if isinstance(value, Traced):
            return self.meaning(value.value)
        if isinstance(value, Mapping):
            return {key: self.meaning(one) for key, one in value.items()}
        if isinstance(value, list):
            return [self.meaning(one) for one in value]  # type: ignore[misc]
        if isinstance(value, LocalLine):
            return f"{value.option} {self._relative(value.path)}{value.extras}".lstrip()
        return (
            self._relative(value)
            if isinstance(value, Path)
            else str(value).lower()
            if isinstance(value, bool)
            else str(value)
        )

    def _relative(self, path: Path) -> str:
        text = os.path.relpath(path, self.folder)
        return text if text.startswith(".") else f"./{text}"

    def lines(self, keys: Mapping[str, Any]) -> Iterator[str]:
        for key, value in keys.items():
            yield from self._entry(f"{_scalar(key)}:", value, may_flow=not _has_comments(value))

    def _comment(self, line: int) -> str:
        return f"  # {self.dockerfile}:{line}" if line else ""

    def _entry(self, start: str, value: Any, *, may_flow: bool = True) -> Iterator[str]:
        comment = self._comment(value.line) if isinstance(value, Traced) else ""
        value = value.value if isinstance(value, Traced) else value
        if (
            isinstance(value, list)
            and len({one.line for one in value if isinstance(one, Traced)}) == 1
            and isinstance(self.meaning(value[0]), str)
        ):
            comment, may_flow = self._comment(value[0].line), True
            value = [one.value for one in value]
        meant = self.meaning(value)
        flow = _flow(meant)
        if (
            isinstance(meant, str)
            and "\n" in meant.rstrip("\n")
            and _FITS_A_BLOCK.fullmatch(meant)
            and not meant.endswith("\n\n")
        ):
            yield f"{start} |{'' if meant.endswith(chr(10)) else '-'}{comment}"
            yield from (f"  {line}" if line else "" for line in meant.removesuffix("\n").split("\n"))
        elif isinstance(meant, str) or not meant or (may_flow and len(start + flow) <= _WIDTH and "\\n" not in flow):
            yield f"{start} {flow}{comment}"
        elif isinstance(value, Mapping) and start == "-":
            first, *rest = self.lines(value)
            yield from (f"- {first}{comment}", *(f"  {line}" if line else "" for line in rest))
        else:
            yield start + comment
            items = (self._entry("-", one) for one in value)
            inner = self.lines(value) if isinstance(value, Mapping) else itertools.chain.from_iterable(items)
            yield from (f"  {line}" if line else "" for line in inner)


def _has_comments(value: Any) -> bool:
    parts = value.values() if isinstance(value, Mapping) else value if isinstance(value, list) else ()
    return any(isinstance(one, Traced) for one in parts)


def _scalar(text: str) -> str:
    if _PLAIN.fullmatch(text):
        return text
    if '"' in text and "'" not in text and text.isprintable():
        return f"'{text}'"
    return "".join(one if one.isprintable() else f"\\U{ord(one):08x}" for one in json.dumps(text, ensure_ascii=False))


def _flow(value: Value) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_flow, value))}]"
    if isinstance(value, str):
        return _scalar(value)
    return "{" + ", ".join(f"{_scalar(key)}: {_flow(one)}" for key, one in value.items()) + "}"
