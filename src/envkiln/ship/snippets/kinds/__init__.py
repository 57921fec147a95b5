"""Each file here is one kind of `use --on`, found by its name. It defines what `SnippetKind` lists."""

from typing import TYPE_CHECKING, Protocol

from envkiln.base.plugins import plugin, plugin_names

if TYPE_CHECKING:
    from envkiln.ship.snippets.parts.workload import Workload


class SnippetKind(Protocol):
    TAKES: frozenset[str]
    """The fields of `WorkloadOptions` that it can express. The others are refused, so none is silently lost.
    A kind that takes `local` runs on the user's own machine, and gets the working tree."""
    TAKES_SEVERAL_CELLS: bool

    def text(self, workload: "Workload") -> str:
        """A whole file. Adds to `workload.warnings` whatever may keep it from running."""


def kind_names() -> list[str]:
    return plugin_names(__name__)


def kind_named(name: str) -> SnippetKind:
    return plugin(__name__, name)
