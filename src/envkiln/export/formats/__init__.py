"""Each file here is one format, found by its name. It has a `SUFFIX` and a `write`, as `Format` says."""

import pkgutil
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from envkiln.export.subject import Subject


class Format(Protocol):
    SUFFIX: str

    def write(self, subject: "Subject", path: Path) -> None:
        """Create the file. One image must always give the same bytes, or it is uploaded again each time."""


def format_names() -> list[str]:
    return [module.name.replace("_", "-") for module in pkgutil.iter_modules(__path__)]


def format_named(name: str) -> Format:
    return import_module(f"{__name__}.{name.replace('-', '_')}")
