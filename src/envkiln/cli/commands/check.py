import sys
from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

import envkiln
from envkiln.base.formatting import counted, listed
from envkiln.cli.common.options import layout_option, with_cells
from envkiln.cli.common.output import print_json, print_table
from envkiln.cli.common.verbose import is_verbose

if TYPE_CHECKING:
    from envkiln.judge.fleet.grid import Grid, NodeVerdict

_HOW_IT_STARTS = {
    None: "pulls an image before it starts",
    "v1": "starts lazily, with the index that `publish` adds",
    "v2": "starts lazily only after `publish --lazy v2`",
}


@click.command("check")
@layout_option
@with_cells
@click.option(
    "--fleet", type=click.Path(path_type=Path), help="The file of node types.  [default: fleet.yaml beside -f]"
)
@click.option("--node", "nodes", metavar="NAME", multiple=True, help="Check only this node type or glob.")
@click.option(
    "--allow-unknown",
    is_flag=True,
    help="Don't fail for a cell that can't be judged, such as one that is not built yet.",
)
def command(
    project: "envkiln.Project",
    cells: "list[envkiln.Cell]",
    as_json: bool,
    fleet: Path | None,
    nodes: tuple[str, ...],
    allow_unknown: bool,
) -> None:
    """Predict which of your node types will run each cell, without a GPU.

    It compares each cell with the GPUs, drivers and runtimes in fleet.yaml. The exit status is 1 if a cell won't run on
    a node type of its own architecture, runs on none, or can't be judged.
    """
    grid = project.check(cells, fleet, nodes)
    if as_json:
        print_json([judged.as_json() for judged in grid.verdicts])
    else:
        _print(grid)
    unchecked = [] if allow_unknown else grid.unchecked
    _complain(grid.failures, _hint_for_failures(grid))
    _complain(unchecked, "build the cell, or add to fleet.yaml what its reason asks for; --allow-unknown accepts this")
    if grid.failures or unchecked:
        sys.exit(1)


def _complain(causes: list[str], hint: str) -> None:
    if causes:
        click.echo("\n".join([*(f"error: {cause}" for cause in causes), f"hint: {hint}"]), err=True)


def _hint_for_failures(grid: "Grid") -> str:
    return "\nhint: ".join(dict.fromkeys(filter(None, map(_hint_for_cell, grid.rows.values()))))


def _hint_for_cell(row: "list[NodeVerdict]") -> str | None:
    """Return what to do about a cell that fails the check, or None if it doesn't fail."""
    refused = [judged for judged in row if judged.verdict == "wont-run"]
    if len(refused) < len(row):
        hint = "change the cell or the node type, or list the cell in that node type's `except`"
        return hint if any(judged.must_run for judged in refused) else None
    # `except` can't help here, since a cell must run on at least one node type.
    if all(judged.is_other_architecture for judged in row):
        own, other = row[0].cell.platform, row[0].node.platform
        return f"add {other.name} to the environment's `platform`, or check a node type with `cpu: {own.architecture}`"
    return "change the cell, or check a node type that can run it; fleet.yaml lists the node types"


def _print(grid: "Grid") -> None:
    """Print one line for each cell, and then the reasons that need attention. With -v, print every reason and node."""
    print_table((name, _summary(row)) for name, row in grid.rows.items())
    hidden = 0
    for name, row in grid.rows.items():
        nodes_by_text = defaultdict(list)
        for judged in row:
            if is_verbose() or not _is_routine(judged, row):
                nodes_by_text[judged.verdict.words, _explained(judged)].append(judged.node.name)
            else:
                hidden += 1
        if nodes_by_text:
            click.echo(f"\n{name}")
            print_table(("", ", ".join(nodes), *text) for text, nodes in nodes_by_text.items())
    if is_verbose():
        click.echo("\nNode types")
        print_table(("", node.name, node, _HOW_IT_STARTS[node.runtime.lazy_index]) for node in grid.nodes)
    else:
        reasons = f"the reasons for {counted(hidden, 'routine verdict')}, and " if hidden else ""
        click.echo(f"\n-v shows {reasons}the details of {counted(len(grid.nodes), 'node type')}")


def _summary(row: "list[NodeVerdict]") -> str:
    nodes_by_words = defaultdict(list)
    for judged in sorted(row, key=lambda judged: (_is_expected_refusal(judged, row), -judged.verdict.rank)):
        if _is_expected_refusal(judged, row):
            why = judged.node.platform.architecture if judged.is_other_architecture else "no GPU"
            nodes_by_words["not meant for"].append(f"{judged.node.name} ({'excepted' if judged.is_excepted else why})")
        else:
            nodes_by_words[f"{judged.verdict.words} on"].append(judged.node.name)
    return "; ".join(f"{words} {listed(nodes)}" for words, nodes in nodes_by_words.items())


def _is_expected_refusal(judged: "NodeVerdict", row: "list[NodeVerdict]") -> bool:
    """Return whether the cell won't run on a node type that need not run it, while another node type may run it."""
    return judged.verdict == "wont-run" and not judged.must_run and any(one.verdict != "wont-run" for one in row)


def _is_routine(judged: "NodeVerdict", row: "list[NodeVerdict]") -> bool:
    from envkiln.judge.fleet.verdict import NO_GPU_CODE

    # A reason lists its caveats after semicolons, and a caveat must not be hidden.
    has_caveat = ";" in judged.reason or judged.reason == NO_GPU_CODE
    return _is_expected_refusal(judged, row) or (judged.verdict == "runs" and not has_caveat)


def _explained(judged: "NodeVerdict") -> str:
    reason = f"{judged.reason} (excepted)" if judged.is_excepted else judged.reason
    return f"{reason} → {judged.advice}" if judged.advice else reason
