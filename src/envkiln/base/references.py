"""Finds `$NAME` and `${NAME}` in a value that no shell will read."""

import re

_REFERENCE = r"\$(?:\{[A-Za-z_]\w*[^}]*\}|[A-Z_][A-Z\d_]+\b)"
_OF_THE_LOADER = ("ORIGIN", "LIB", "PLATFORM")
"""The dynamic loader fills these in itself."""


def references(value: str) -> list[str]:
    """Return them as they are typed, without those that a second `$` escapes."""
    return [found for found in re.findall(rf"(?<!\$){_REFERENCE}", value) if _name(found) not in _OF_THE_LOADER]


def refers_to_itself(name: str, value: str) -> bool:
    return name in map(_name, references(value))


def unescaped(value: str) -> str:
    return re.sub(rf"\$(?={_REFERENCE})", "", value)


def _name(reference: str) -> str:
    return re.split(r"\W", reference.lstrip("${"))[0]
