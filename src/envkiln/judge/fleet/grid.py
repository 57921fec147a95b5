"""The verdicts for every cell on every node type, with an alternative where a cell runs badly or not at all."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from envkiln.base.versions import distance, numbers
from envkiln.cuda.catalog import Catalog
from envkiln.cuda.driver import obstacles
from envkiln.judge.fleet.verdict import Demands, Judgement, Verdict, judge
from envkiln.spec.cell import Cell
from envkiln.spec.fleet import Node

_SLOW = Verdict.PTX.rank
"""The rank of "runs through PTX". For this rank or a worse one, `check` suggests another cell."""


@dataclass(frozen=True)
class NodeVerdict:
    cell: Cell
    node: Node
    verdict: Verdict
    reason: str
    nearest: "NodeVerdict | None" = None
    """The verdict of the most similar cell that runs better on this node type."""
    fitting_cuda: tuple[str, ...] = ()
    """The CUDA versions that the node type could run. They are set only if no cell runs better."""
    lazy_index: str | None = None
    """The version of the SOCI index with which the node starts the cell lazily.

    None if the node pulls the whole image first.
    """

    @property
    def is_required(self) -> bool:
        """Return False if the node type excepts the cell, or has no GPU for a GPU cell. Architecture is not considered.

        This is the JSON key `required`. `must_run` decides whether `check` fails.
        """
        return not self.node.excuses(self.cell.name) and bool(self.node.accelerator or not self.cell.cuda)

    @property
    def is_other_architecture(self) -> bool:
        return self.cell.platform != self.node.platform

    @property
    def must_run(self) -> bool:
        """Return whether `check` fails when the cell won't run on this node type.

        A mixed fleet schedules an image only on nodes of the image's architecture, so the other nodes need not run it.
        """
        return self.is_required and not self.is_other_architecture

    @property
    def is_excepted(self) -> bool:
        return self.verdict is Verdict.WONT_RUN and self.node.excuses(self.cell.name)

    @property
    def advice(self) -> str:
        if self.nearest:
            return f"try {self.nearest.cell.name}" + {
                Verdict.UNKNOWN: " (unknown until built)",
                Verdict.PTX: " (through PTX)",
            }.get(self.nearest.verdict, "")
        ends = dict.fromkeys(self.fitting_cuda[:1] + self.fitting_cuda[-1:])
        return f"no other cell runs better here; CUDA {' to '.join(ends)} fits this node" if ends else ""

    def as_json(self) -> dict[str, Any]:
        return {
            "cell": self.cell.name,
            "platform": self.cell.platform.name,
            "node": self.node.name,
            "verdict": self.verdict,
            "reason": self.reason,
            "required": self.is_required,
            "other_architecture": self.is_other_architecture,
            "lazy": self.lazy_index,
            "nearest": self.nearest and {"cell": self.nearest.cell.name, "verdict": self.nearest.verdict},
        }


@dataclass(frozen=True)
class Grid:
    nodes: Sequence[Node]
    rows: dict[str, list[NodeVerdict]]
    """Each cell's verdicts, keyed by the cell's name, in the order of `nodes`."""
    warnings: Sequence[str] = ()
    """One sentence for each node type on which no cell of the matrix runs."""

    @property
    def verdicts(self) -> list[NodeVerdict]:
        return [verdict for row in self.rows.values() for verdict in row]

    @property
    def failures(self) -> list[str]:
        found = []
        for name, row in self.rows.items():
            refused = [verdict for verdict in row if verdict.verdict is Verdict.WONT_RUN]
            if required := [verdict.node.name for verdict in refused if verdict.must_run]:
                found.append(f"{name} won't run on {', '.join(required)}")
            elif len(refused) == len(row):
                found.append(f"{name} runs on none of the node types ({', '.join(node.name for node in self.nodes)})")
        return found

    @property
    def unchecked(self) -> list[str]:
        """Return a sentence for each cell with an `unknown` verdict that matters.

        It matters on a node type that must run the cell, and on every node type if none is known to run the cell.
        """
        found = []
        for name, row in self.rows.items():
            runs = any(verdict.verdict in (Verdict.RUNS, Verdict.PTX) for verdict in row)
            unknown = (verdict for verdict in row if verdict.verdict is Verdict.UNKNOWN)
            if nodes := [verdict.node.name for verdict in unknown if verdict.must_run or not runs]:
                found.append(f"{name} is not known to run on {', '.join(nodes)}")
        return found


def judge_all(
    cells: Sequence[Cell],
    nodes: Sequence[Node],
    catalog: Catalog,
    demands_of: Callable[[Cell], Demands],
    alternatives: Sequence[Cell],
) -> Grid:
    demands_of = cache(demands_of)

    @cache
    def judged(cell: Cell, node: Node) -> Judgement:
        return judge(demands_of(cell), node, catalog)

    @cache
    def better(node: Node, wants_gpu: bool, than: int) -> dict[Cell, int]:
        alike = (cell for cell in alternatives if bool(cell.cuda) == wants_gpu and cell.platform == node.platform)
        wanted = (cell for cell in alike if not node.excuses(cell.name))
        return {cell: quality for cell in wanted if (quality := judged(cell, node).quality) < than}

    def verdict_on(cell: Cell, node: Node) -> NodeVerdict:
        found = judged(cell, node)
        is_lazy = found.verdict is not Verdict.WONT_RUN and not demands_of(cell).is_zstd
        verdict = NodeVerdict(cell, node, *found[:2], lazy_index=node.runtime.lazy_index if is_lazy else None)
        if found.quality < _SLOW:
            return verdict
        candidates = better(node, bool(cell.cuda and node.accelerator), found.quality)
        other = min(
            candidates, key=lambda candidate: _switching_cost(cell, candidate, candidates[candidate]), default=None
        )
        if other:
            return replace(verdict, nearest=NodeVerdict(other, node, *judged(other, node)[:2]))
        return replace(verdict, fitting_cuda=_fitting_cuda(cell, node, catalog))

    def if_idle(node: Node) -> str | None:
        """Return a warning if no cell of the matrix runs on the node type, or else None.

        Without the warning, `check` could pass silently, for example if no cell has the node type's architecture.
        """
        wanted = [cell for cell in alternatives if not node.excuses(cell.name)]
        for_its_gpu = [cell for cell in wanted if cell.cuda and node.accelerator]
        wanted, what = (for_its_gpu, "GPU cell") if for_its_gpu else (wanted, "cell")
        if not wanted or any(judged(cell, node).verdict is not Verdict.WONT_RUN for cell in wanted):
            return None
        warning = f"no {what} of the matrix runs on the node type {node.name}"
        if all(cell.platform != node.platform for cell in wanted):
            return f"{warning}; to use it, add {node.platform.name} to an environment's `platform`"
        return warning

    by_name: defaultdict[str, list[Cell]] = defaultdict(list)
    for cell in cells:
        by_name[cell.name].append(cell)
    return Grid(
        nodes,
        {name: [verdict_on(_cell_for(node, platforms), node) for node in nodes] for name, platforms in by_name.items()},
        list(filter(None, map(if_idle, nodes))),
    )


def _cell_for(node: Node, platforms: Sequence[Cell]) -> Cell:
    """Return the cell for the node's architecture, or else the first. `platforms` has one cell per architecture."""
    return next((cell for cell in platforms if cell.platform == node.platform), platforms[0])


def _switching_cost(cell: Cell, other: Cell, quality: int) -> tuple[object, ...]:
    """Return a sort key for how much work it is to switch from `cell` to `other`.

    A different framework costs most, then a different environment, then different versions.
    """
    return (
        other.frameworks.keys() != cell.frameworks.keys(),
        other.environment != cell.environment,
        quality >= _SLOW,
        [distance(version, other.frameworks.get(name)) for name, version in cell.frameworks.items()],
        distance(cell.cuda, other.cuda),
        distance(cell.python, other.python),
        quality,
    )


def _fitting_cuda(cell: Cell, node: Node, catalog: Catalog) -> tuple[str, ...]:
    if not (found := node.accelerator):
        return ()
    fitting = (toolkit for toolkit in catalog.toolkits.values() if toolkit.target_for(found.sm))
    versions = sorted((toolkit.version for toolkit in fitting if not obstacles(toolkit, found, catalog)), key=numbers)
    return tuple(versions) if cell.cuda and cell.cuda not in versions else ()
