"""Reads the YAML files in which envkiln keeps what it knows."""

from pathlib import Path
from typing import TypeVar

import yaml
from pydantic import TypeAdapter

T = TypeVar("T")


def read_facts(path: Path, kind: type[T]) -> T:
    """Every scalar is read as text, so that 12.10 stays 12.10, and is then converted as `kind` says."""
    return TypeAdapter(kind).validate_python(yaml.load(path.read_bytes(), Loader=yaml.CBaseLoader))
