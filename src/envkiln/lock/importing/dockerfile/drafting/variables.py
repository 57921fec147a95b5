"""Tracks a stage's variables. A value that is unknown until build time is kept as a placeholder with its name."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

_MARK = re.compile("\ue000(\\w*)\ue001")
"""The placeholder for an unknown value. Its delimiters are private-use characters, which no Dockerfile contains."""


def unknown(name: str = "") -> str:
    return f"\ue000{name}\ue001"


def is_known(*texts: str) -> bool:
    return not any(map(_MARK.search, texts))


def unknown_names(text: str) -> list[str]:
    return _MARK.findall(text)


def spelled(text: str) -> str:
    """Return `text` with each placeholder for an unknown value written as `${NAME}`."""
    return _MARK.sub(r"${\1}", text)


def in_double_quotes(text: str) -> str:
    return '"' + spelled(re.sub(r'([\\"$`])', r"\\\1", text)) + '"'


@dataclass
class StageVariables(Mapping[str, str]):
    """The variables that a Dockerfile stage sees. ENV overrides ARG, as in Docker."""

    of_the_base: dict[str, str] = field(default_factory=dict)
    is_base_known: bool = True
    """Whether the base image's variables are known. If they are not, any name may be set there."""
    env: dict[str, str] = field(default_factory=dict)
    args: dict[str, str] = field(default_factory=dict)
    declared: set[str] = field(default_factory=set)
    """The names of all ARGs, including those with no value."""

    def __getitem__(self, name: str) -> str:
        for scope in (self.env, self.args, self.of_the_base):
            if name in scope:
                return scope[name]
        if self.is_base_known or name in self.declared:
            raise KeyError(name)
        return unknown(name)

    def __iter__(self) -> Iterator[str]:
        return iter(self.own)

    def __len__(self) -> int:
        return len(self.own)

    @property
    def own(self) -> dict[str, str]:
        return self.args | self.env
