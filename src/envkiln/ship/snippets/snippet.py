"""Makes the snippet for the given cells and kind of cluster."""

from collections.abc import Sequence
from dataclasses import dataclass

from envkiln.base.errors import InputError, suggest
from envkiln.image.layout import Layout
from envkiln.ship.snippets.kinds import kind_named, kind_names
from envkiln.ship.snippets.laptop import Laptop
from envkiln.ship.snippets.parts.options import WorkloadOptions
from envkiln.ship.snippets.parts.workload import Workload
from envkiln.ship.snippets.published import PublishedCells


@dataclass(frozen=True)
class ClusterSnippet:
    kind: str
    workload: Workload
    text: str

    @property
    def warnings(self) -> list[str]:
        return self.workload.warnings

    def as_json(self) -> dict[str, object]:
        cells = [
            {
                "cell": cell.name,
                "image": cell.reference,
                "platforms": cell.platforms,
                "gpus": self.workload.gpus_of(cell),
            }
            for cell in self.workload.cells
        ]
        return {"kind": self.kind, "cells": cells, "text": self.text, "warnings": self.warnings}


def cluster_snippet(
    kind: str, names: Sequence[str], published: PublishedCells, options: WorkloadOptions, layout: Layout
) -> ClusterSnippet:
    """Return the job file of the given kind for the named cells. An empty `names` selects every published cell."""
    if kind not in kind_names():
        raise InputError(f"there is no snippet for '{kind}'", hint=suggest(kind, kind_names()))
    writer = kind_named(kind)
    if refused := [_as_typed(option) for option in options.given if option not in writer.TAKES]:
        hint = (
            f"leave out {' and '.join(refused)}; --on {kind} supports {', '.join(map(_as_typed, sorted(writer.TAKES)))}"
        )
        raise InputError(f"--on {kind} doesn't support {' or '.join(refused)}", hint=hint)
    laptop, patterns = Laptop(published, layout) if "local" in writer.TAKES else None, names or ["*"]
    cells = laptop.cells(patterns, only_built=options.local) if laptop else published.named(patterns)
    if len(cells) > 1 and not writer.TAKES_SEVERAL_CELLS:
        hint = f"name one of {', '.join(cell.name for cell in cells)}"
        raise InputError(f"--on {kind} runs one cell, and {len(cells)} are selected", hint=hint)
    if options.gpus and not any(cell.cuda for cell in cells):
        raise InputError(f"{cells[0].name} has no CUDA, so it can't use a GPU", hint="leave out --gpus")
    gone = [f"{cell.name} is no longer in the matrix" for cell in cells if published.is_gone_from_matrix(cell.name)]
    workload = Workload(tuple(cells), options, gone)
    workload = laptop.with_working_tree(workload) if laptop else workload
    return ClusterSnippet(kind, workload, writer.text(workload))


def _as_typed(option: str) -> str:
    return "the command after --" if option == "command" else f"--{option.replace('_', '-')}"
