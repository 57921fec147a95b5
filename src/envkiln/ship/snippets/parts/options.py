"""The user's options for `envkiln use`, and their parsers."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import NamedTuple

from envkiln.base.errors import InputError

LONGEST_NAME = 53
"""The longest job name. It is KubeRay's limit, which is the lowest of all the kinds."""

_MEBIBYTES = {"M": 1, "G": 1 << 10, "T": 1 << 20}


class HostMount(NamedTuple):
    source: str
    target: str
    is_read_only: bool

    def __str__(self) -> str:
        return f"{self.source}:{self.target}{':ro' if self.is_read_only else ''}"


@dataclass(frozen=True)
class WorkloadOptions:
    """The user's options for a job. GPUs, CPUs and memory are per node."""

    command: tuple[str, ...] = ()
    name: str | None = None
    nodes: int = 1
    gpus: int | None = None
    cpus: int | None = None
    memory: int | None = None
    """The memory in MiB."""
    env: Mapping[str, str] = field(default_factory=dict)
    mount: tuple[HostMount, ...] = ()
    pull_secret: str | None = None
    local: bool = False
    """Whether to use the locally built image, even if one is published."""

    def __post_init__(self) -> None:
        if self.name is not None and not re.fullmatch(rf"[a-z][a-z0-9-]{{0,{LONGEST_NAME - 1}}}(?<!-)", self.name):
            hint = f"use up to {LONGEST_NAME} lower-case letters, digits and inner dashes, and start with a letter"
            raise InputError(f"{self.name!r} can't be the name of a job", hint=hint)
        if self.pull_secret is not None and not re.fullmatch(r"[a-z0-9]([a-z0-9.-]*[a-z0-9])?", self.pull_secret):
            hint = "give the name that `kubectl get secrets` shows, and not the secret itself"
            raise InputError("--pull-secret is not the name of a Kubernetes secret", hint=hint)
        if self.command and (not self.command[0] or self.command[0].startswith("-")):
            hint = "put envkiln's options before --, and the program first after it"
            raise InputError(f"the command starts with {self.command[0]!r}, which is not a program", hint=hint)
        for text in (*self.command, *self.env.values(), *map(str, self.mount)):
            if re.search("[\0\ud800-\udfff]", text):
                raise InputError(
                    f"{text!a} is not valid UTF-8 text", hint="put such bytes in a file that the job reads"
                )

    @property
    def given(self) -> list[str]:
        """Return the names of the fields that differ from their defaults."""
        default = WorkloadOptions()
        return [known.name for known in fields(self) if getattr(self, known.name) != getattr(default, known.name)]


def parse_memory(typed: str) -> int:
    """Parse an amount such as 64G, and return it in MiB. As in Slurm, 1G is 1024M."""
    if not (found := re.fullmatch(r"([1-9][0-9]{0,8})([MGT])(?:I?B?)", typed.upper())):
        raise InputError(f"--memory {typed!r} is not an amount", hint="write a whole number and M, G or T, like 64G")
    return int(found[1]) * _MEBIBYTES[found[2]]


def memory_text(mebibytes: int) -> str:
    return f"{mebibytes}M" if mebibytes % 1024 else f"{mebibytes // 1024}G"


def parse_variable(typed: str) -> tuple[str, str]:
    """Parse NAME=VALUE. A bare name is refused: this host's value may be a secret, and would end up in a file."""
    name, has_value, value = typed.partition("=")
    if not has_value or not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
        hint = "write NAME=VALUE, with letters, digits and _ in the name"
        raise InputError(f"--env {name!r} is not NAME=VALUE", hint=hint)
    return name, value


def parse_host_mount(typed: str) -> HostMount:
    # Pyxis and Apptainer have no common way to escape their separators, so paths must not contain any.
    if not (found := re.fullmatch(r'(/[^:,"\n]*):(/[^:,"\n]*)(:ro)?', typed)):
        hint = "write /ON/THE/NODE:/IN/THE/CONTAINER[:ro], with no comma, colon or double quote in either path"
        raise InputError(f"--mount {typed!r} is not a pair of absolute paths", hint=hint)
    return HostMount(found[1], found[2], bool(found[3]))
