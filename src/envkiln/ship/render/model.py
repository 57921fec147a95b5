"""A recipe as a value, before it is spelled in any format."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from envkiln.base.platforms import Platform
from envkiln.spec.merge import Spec

MOUNTS = "/mnt"
"""Where commands find what they are handed. Not /tmp, which Apptainer takes from the host."""
STEPS = f"{MOUNTS}/scripts/steps.sh"
SECRETS = "/run/secrets"
INHERITED = "\0"
"""Stands, in a variable's value, for the value that the base image gives it."""


class BuildMount(NamedTuple):
    """A path of the rendered folder, or of an earlier stage, that a command sees and the image lacks."""

    source: str
    stage: str | None = None

    @property
    def target(self) -> str:
        return f"{MOUNTS}/{self.source.rpartition('/')[2]}"


SCRIPTS = BuildMount("scripts")
MICROMAMBA = BuildMount("/bin/micromamba", stage="micromamba")


@dataclass(frozen=True)
class Run:
    comment: str
    commands: Sequence[Sequence[str]]
    """Each is a program and its arguments, none of them quoted."""
    mounts: Sequence[BuildMount]
    downloads: bool = False
    secrets: Sequence[str] = ()
    """Each is a file of its name under `SECRETS`."""


@dataclass(frozen=True)
class Env:
    values: Mapping[str, str]
    defaults: Mapping[str, str] = field(default_factory=dict)
    """For the variables that the base image doesn't set."""


@dataclass(frozen=True)
class Stage:
    name: str
    parent: "Stage | str"
    """An earlier stage, or the build argument that names an image."""
    steps: Sequence[Run | Env] = ()


@dataclass(frozen=True)
class BuildFile:
    heading: str
    platform: Platform
    images: Mapping[str, str]
    """The build arguments that name images, with their defaults."""
    arguments: Sequence[str]
    """Those that downloads read. They are empty by default."""
    stages: Sequence[Stage]
    """The last is the image."""
    labels: Mapping[str, str]
    entrypoint: Sequence[str] | None
    """None keeps that of the base image."""
    command: Sequence[str]
    spec: Spec
    """It gives the settings that need no translation, such as the user and the ports."""
