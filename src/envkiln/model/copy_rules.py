"""An edition's rules for which files are left out of a copied folder. The edition's copying.yaml explains them."""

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
