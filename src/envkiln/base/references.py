"""Finds `$NAME` and `${NAME}` in values that no shell will expand."""

import re

_REFERENCE = r"\$(?:\{[A-Za-z_]\w*[^}]*\}|[A-Z_][A-Z\d_]+\b|[a-z]+_proxy\b|\((?:git|date)\b[^)]*\))"
_OF_THE_LOADER = ("ORIGIN", "LIB", "PLATFORM")
"""The variables that the dynamic loader expands itself, which are therefore allowed."""


def references(value: str) -> list[str]:
    """Return the references to variables in a value, as they are written, such as `$HOME` or `${PATH}`.

    In a value of several words, a `$NAME` without braces counts only if `/` or `:` follows it.
    """
    is_a_text = len(value.split()) > 1
    return [
        found[0]
        for found in _unescaped_ones(value)
        if not is_a_text or found[0][1] in "{(" or value[found.end() :].startswith(("/", ":"))
    ]


def refers_to_itself(name: str, value: str) -> bool:
    return any(_name(found[0]) == name for found in _unescaped_ones(value))


def unescaped(value: str) -> str:
    return re.sub(rf"\$(?={_REFERENCE})", "", value)


def _unescaped_ones(value: str) -> list[re.Match[str]]:
    return [found for found in re.finditer(rf"(?<!\$){_REFERENCE}", value) if _name(found[0]) not in _OF_THE_LOADER]


def _name(reference: str) -> str:
    return re.split(r"\W", reference.lstrip("${"))[0]
