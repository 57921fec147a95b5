"""The recipes that take the place of others in a slim image."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from envkiln.model.slim_rules import SlimFiles
from envkiln.plan.recipes import InstalledDebs, Stack, StreamedPackageLayer


@dataclass(frozen=True)
class Trimming:
    """What one conda package or wheel loses, beside its tests."""

    files: SlimFiles
    strips: bool


@dataclass(frozen=True, eq=False)
class SlimPackageLayer(StreamedPackageLayer):
    """Files are left out as their packages stream past, so the whole packages are never packed."""

    kind = "SlimPackages"
    trimmings: Mapping[str, Trimming] = field(default_factory=dict)
    """By each package's hash. One that has none stays whole."""


@dataclass(frozen=True, eq=False, kw_only=True)
class SlimDebs(InstalledDebs):
    """A part of the top layer of `below`, which dpkg installed as usual. `debs` are the packages that stay."""

    kind = "SlimDebian"
    below: Stack
    gone: tuple[str, ...]
    """The packages that are left out, of this layer or a lower one."""
    files: SlimFiles

    @property
    def scripts(self) -> tuple[str, ...]:
        return ()
