"""Turns what a package declares into an SPDX expression."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import Any

from license_expression import ExpressionError, LicenseWithExceptionSymbol, get_spdx_licensing

from envkiln.base.facts import read_facts
from envkiln.judge.scan.contents.packages import PackageKind

UNKNOWN, PROPRIETARY = "unknown", "proprietary"
"""The two words that a policy's `deny.licences` accepts besides SPDX names."""

_REFERENCE = "LicenseRef-"
_GNU = re.compile(r"(?:GNU .*\()?(A?GPL|LGPL|GFDL)[- ]?v?(\d)(?:\.(\d))?(\+| or later)?\)?", re.IGNORECASE)
_OPERATOR = re.compile(r"(,? (?:and|or(?! later)) )", re.IGNORECASE)
_licensing = cache(get_spdx_licensing)


@dataclass(frozen=True)
class _Names:
    spdx: dict[str, list[str]]
    proprietary: list[str]


@dataclass(frozen=True, order=True)
class PackageLicence:
    kind: PackageKind
    package: str
    version: str
    declared: tuple[str, ...] = ()
    """The licences as the package spells them. All of them apply together."""
    failure: str = ""
    """The reason why the licences could not be read, or "" if they were read."""

    @property
    def expression(self) -> str | None:
        return str(_expression(self.declared)) if self.declared else None

    @property
    def is_proprietary(self) -> bool:
        return any(map(_is_proprietary, self.declared))

    def is_denied(self, patterns: Sequence[str]) -> bool:
        """Return whether the glob `patterns` deny this licence.

        A choice of licences (A OR B) is denied only if every option is.
        """
        globs = [pattern.lower() for pattern in patterns]
        return _is_denied(_expression(self.declared), globs) if self.declared else UNKNOWN in globs


def spdx_names() -> list[str]:
    return [name for name in _licensing().known_symbols if not name.startswith(_REFERENCE)]


@cache
def _expression(declared: tuple[str, ...]) -> Any:
    parts = list(dict.fromkeys(map(_parsed, declared)))
    return _licensing().dedup(_licensing().AND(*parts).flatten()) if parts[1:] else parts[0]


@cache
def _parsed(text: str) -> Any:
    """Parse a declared licence into an SPDX expression. A name that SPDX doesn't know becomes a LicenseRef."""
    spelled = " ".join(_tokens(" ".join(text.split())))
    for candidate in (text, spelled):
        with suppress(ExpressionError, IndexError):
            parsed = _licensing().parse(candidate, simple=True)
            unknown = _licensing().unknown_license_keys(parsed)
            if parsed is not None and all(name.startswith(_REFERENCE) for name in unknown):
                return parsed
    return _licensing().parse(_reference(text), simple=True)


def _tokens(text: str) -> Iterator[str]:
    if whole := _spdx_name(text):
        yield whole
        return
    for number, part in enumerate(_OPERATOR.split(text)):
        if number % 2:
            yield part.strip(", ").upper()
        else:
            # Debian writes "GPL-3+ with Bison exception". An exception only adds rights, so fall back to the bare
            # licence.
            yield _spdx_name(part) or _spdx_name(re.split("[ -]with[ -]", part)[0]) or _reference(part)


def _spdx_name(name: str) -> str | None:
    if gnu := _GNU.fullmatch(name):
        name = f"{gnu[1]}-{gnu[2]}.{gnu[3] or 0}-{'or-later' if gnu[4] else 'only'}"
    return _spellings().get(name.lower())


def _reference(name: str) -> str:
    return _REFERENCE + (re.sub(r"[^A-Za-z0-9.]+", "-", name.removeprefix(_REFERENCE)).strip("-") or UNKNOWN)


def _is_denied(expression: Any, globs: Sequence[str]) -> bool:
    if expression.args:
        verdicts = [_is_denied(part, globs) for part in expression.args]
        return all(verdicts) if isinstance(expression, _licensing().OR) else any(verdicts)
    symbol = expression.license_symbol if isinstance(expression, LicenseWithExceptionSymbol) else expression
    # A bare "GPL" names no version, so it is a LicenseRef, which `GPL-*` should still deny.
    names = [str(symbol), str(expression), f"{symbol.key.removeprefix(_REFERENCE)}-"]
    if _is_proprietary(symbol.key):
        names.append(PROPRIETARY)
    elif symbol.key.lower() not in _spellings():
        names.append(UNKNOWN)
    return any(fnmatchcase(name.lower(), glob) for name in names for glob in globs)


def _is_proprietary(text: str) -> bool:
    return any(re.search(pattern, text, re.IGNORECASE) for pattern in _names().proprietary)


@cache
def _names() -> _Names:
    return read_facts(Path(__file__).with_name("names.yaml"), _Names)


@cache
def _spellings() -> dict[str, str]:
    others = {spelling.lower(): name for name, spellings in _names().spdx.items() for spelling in (name, *spellings)}
    return {name.lower(): name for name in spdx_names()} | others
