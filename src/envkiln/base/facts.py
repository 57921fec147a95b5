"""Reads the YAML files that contain envkiln's built-in data."""

from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import TypeAdapter

T = TypeVar("T")


def read_yaml(path: Path) -> Any:
    """Parse a YAML file, reading every scalar as a string so that 12.10 doesn't become 12.1."""
    return yaml.load(path.read_bytes(), Loader=yaml.CBaseLoader)


def read_facts(path: Path, kind: type[T]) -> T:
    return TypeAdapter(kind).validate_python(read_yaml(path))
