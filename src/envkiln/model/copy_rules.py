"""The part of an edition that says what is never taken from a user's folder. copying.yaml explains each field."""

from dataclasses import dataclass


@dataclass(frozen=True)
class FileKind:
    names: tuple[str, ...]
    contents: tuple[str, ...]


@dataclass(frozen=True)
class CopyRules:
    credentials: FileKind
    outputs: FileKind
    marks_of_outputs: tuple[str, ...]
    beside_a_layout: tuple[str, ...]
    marks_of_environments: tuple[str, ...]
