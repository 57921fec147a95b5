"""The files and libraries that the audit knows by name. known.yaml explains each list."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

from envkiln.base.facts import read_facts
from envkiln.base.globs import is_among


@dataclass(frozen=True)
class KnownFiles:
    dormant: tuple[str, ...]
    singletons: dict[str, str]
    system_programs: tuple[str, ...]
    optional_binaries: tuple[str, ...]


@cache
def known_files() -> KnownFiles:
    return read_facts(Path(__file__).with_suffix(".yaml"), KnownFiles)


def is_dormant(path: str) -> bool:
    return is_among(path, known_files().dormant)


def is_optional(path: str) -> bool:
    return is_among(path, known_files().optional_binaries)
