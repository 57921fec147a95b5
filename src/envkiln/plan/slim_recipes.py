"""The recipes that replace the ordinary ones in a slim image."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from envkiln.model.slim_rules import SlimFiles
from envkiln.plan.recipes import InstalledDebs, Stack, StreamedPackageLayer


@dataclass(frozen=True)
class Trimming:
    """The rules for what to remove from one conda package or wheel, in addition to its tests."""

    files: SlimFiles
    strips: bool


@dataclass(frozen=True, eq=False)
class SlimPackageLayer(StreamedPackageLayer):
    """A layer of trimmed packages. Files are dropped while streaming, so the full packages are never packed."""

    kind = "SlimPackages"
    trimmings: Mapping[str, Trimming] = field(default_factory=dict)
    """The trimming rules, keyed by package hash. A package with no entry is kept whole."""


@dataclass(frozen=True, eq=False, kw_only=True)
class SlimDebs(InstalledDebs):
    """A trimmed copy of the top layer of `below`, which dpkg installed as usual. `debs` are the packages that stay."""

    kind = "SlimDebian"
    below: Stack
    gone: tuple[str, ...]
    """The names of the packages that are left out, from this layer or a lower one."""
    files: SlimFiles

    @property
    def scripts(self) -> tuple[str, ...]:
        return ()
