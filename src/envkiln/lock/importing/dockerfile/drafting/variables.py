"""The variables of a stage. A value that only the build or the base knows is kept as a mark with its name."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

_MARK = re.compile("\ue000(\\w*)\ue001")
"""These are characters for private use, so no Dockerfile has them."""


def unknown(name: str = "") -> str:
    return f"\ue000{name}\ue001"


def is_known(*texts: str) -> bool:
    return not any(map(_MARK.search, texts))


def unknown_names(text: str) -> list[str]:
    return _MARK.findall(text)


def spelled(text: str) -> str:
    """Return the text with `${NAME}` for each mark."""
    return _MARK.sub(r"${\1}", text)


def in_double_quotes(text: str) -> str:
    return '"' + spelled(re.sub(r'([\\"$`])', r"\\\1", text)) + '"'


@dataclass
class StageVariables(Mapping[str, str]):
    """ENV wins over ARG, as in Docker."""

    of_the_base: dict[str, str] = field(default_factory=dict)
    is_base_known: bool = True
    """Otherwise any name may have a value there."""
    env: dict[str, str] = field(default_factory=dict)
    args: dict[str, str] = field(default_factory=dict)
    declared: set[str] = field(default_factory=set)
    """The names of all ARGs, also of those with no value."""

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
