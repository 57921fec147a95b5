"""A model of a Dockerfile or Apptainer definition, independent of either syntax."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from envkiln.base.platforms import Platform
from envkiln.spec.merge import Spec

MOUNTS = "/mnt"
"""The folder in which build files are mounted. It is not /tmp, which Apptainer shares with the host."""
STEPS = f"{MOUNTS}/scripts/steps.sh"
SECRETS = "/run/secrets"
INHERITED = "\0"
"""A placeholder within a variable's value, which stands for the base image's value of that variable."""


class BuildMount(NamedTuple):
    """A path in the rendered folder or an earlier stage, which is mounted for a command but not kept in the image."""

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
    """The commands, each as a list of unquoted words."""
    mounts: Sequence[BuildMount]
    downloads: bool = False
    secrets: Sequence[str] = ()
    """The names of the secrets that the commands need. Each is mounted as a file under `SECRETS`."""


@dataclass(frozen=True)
class Env:
    values: Mapping[str, str]
    defaults: Mapping[str, str] = field(default_factory=dict)
    """Values that apply only if the base image doesn't set the variable."""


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
    """The build arguments that download steps read. They are empty by default."""
    stages: Sequence[Stage]
    """The build stages in order. The last one is the final image."""
    labels: Mapping[str, str]
    entrypoint: Sequence[str] | None
    """The entrypoint, or None to keep the base image's."""
    command: Sequence[str]
    spec: Spec
    """The cell's spec, for the settings that need no translation, such as the user and the ports."""
