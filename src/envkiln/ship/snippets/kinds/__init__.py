"""Each file here is one kind of `use --on`, found by its name. It defines what `SnippetKind` lists."""

from typing import TYPE_CHECKING, Protocol

from envkiln.base.plugins import plugin, plugin_names

if TYPE_CHECKING:
    from envkiln.ship.snippets.parts.workload import Workload


class SnippetKind(Protocol):
    TAKES: frozenset[str]
    """The fields of `WorkloadOptions` that this kind supports. Others are refused, so that none is silently ignored.

    A kind that supports `local` runs on the user's own machine, with the working tree mounted.
    """
    TAKES_SEVERAL_CELLS: bool

    def text(self, workload: "Workload") -> str:
        """Return the whole job file. Add anything that may stop the job from running to `workload.warnings`."""


def kind_names() -> list[str]:
    return plugin_names(__name__)


def kind_named(name: str) -> SnippetKind:
    return plugin(__name__, name)
