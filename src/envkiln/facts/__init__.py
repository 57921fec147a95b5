"""What envkiln knows about frameworks, CUDA and Debian. It is data: the YAML files beside this one."""

from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import Any

import yaml


@cache
def facts(topic: str) -> Any:
    """A file's content, with every scalar as text."""
    return yaml.load((Path(__file__).parent / f"{topic}.yaml").read_bytes(), Loader=yaml.CBaseLoader)


def is_among(name: str, globs: Iterable[str]) -> bool:
    return any(fnmatchcase(name, glob) for glob in globs)
