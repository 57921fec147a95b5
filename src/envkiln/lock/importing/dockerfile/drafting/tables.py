"""Loads images.yaml and commands.yaml. They only guide `import`, so they are not part of an edition."""

import re
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from envkiln.base.facts import read_facts


@dataclass(frozen=True)
class KnownImage:
    """A base image that `import` recognises. images.yaml explains each field."""

    name: str
    tag: str = ".*"
    system: str = ""
    python: str = ""
    pythons: dict[str, str] = field(default_factory=dict)
    cudas: dict[str, str] = field(default_factory=dict)
    keeps_python: bool = False
    has_conda: bool = False
    apt: tuple[str, ...] = ()
    conda: tuple[str, ...] = ()
    pip: tuple[str, ...] = ()
    tools: tuple[str, ...] = ()
    env: dict[str, str] = field(default_factory=dict)
    prefixes: tuple[str, ...] = ()
    workdir: str = ""
    user: str = ""
    command: tuple[str, ...] = ()
    note: str = ""


@dataclass(frozen=True)
class SystemRelease:
    os: str
    python: str
    is_exact: bool = True


@dataclass(frozen=True)
class ImageTable:
    images: tuple[KnownImage, ...]
    systems: dict[str, SystemRelease]
    without_equivalent: str
    tools: dict[str, str]


@dataclass(frozen=True)
class CommandTable:
    """Facts about the shell commands found in RUN lines. commands.yaml explains each field."""

    needless: tuple[str, ...]
    only_report: tuple[str, ...]
    needless_alone: tuple[str, ...]
    apt_source_fixes: tuple[str, ...]
    activations: tuple[str, ...]
    caches: tuple[str, ...]
    outputs: dict[str, str]
    offline: tuple[str, ...]
    fetching: tuple[str, ...]
    writes_in_its_folder: str
    system_tools: tuple[str, ...]
    blocks_lifting: dict[str, str]
    system_folders: tuple[str, ...]
    groups: dict[str, int]
    python_packages: str
    python_modules: dict[str, str]
    from_nvidia: str
    recommends: dict[str, tuple[str, ...]]
    build_variables: dict[str, str]
    harmless_variables: str
    installer_variables: str
    tool_variables: str


@cache
def image_table() -> ImageTable:
    return read_facts(Path(__file__).with_name("images.yaml"), ImageTable)


@cache
def command_table() -> CommandTable:
    return read_facts(Path(__file__).with_name("commands.yaml"), CommandTable)


def fits_any(patterns: tuple[str, ...], text: str) -> bool:
    return any(re.fullmatch(pattern, text, re.DOTALL) for pattern in patterns)
