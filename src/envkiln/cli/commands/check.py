import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

import envkiln
from envkiln.cli.common.options import layout_option, with_cells
from envkiln.cli.common.output import print_json, print_table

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
    a node type, or can't be judged.
    """
    grid = project.check(cells, fleet, nodes)
    if as_json:
        print_json([judged.as_json() for judged in grid.verdicts])
    else:
        _print(grid)
    unchecked = [] if allow_unknown else grid.unchecked
    _complain(grid.failures, "change the cell or the node; if another node runs it, list it in this one's `except`")
    _complain(unchecked, "build it, or add to fleet.yaml what the reason names; --allow-unknown accepts this")
    if grid.failures or unchecked:
        sys.exit(1)


def _complain(causes: list[str], hint: str) -> None:
    if causes:
        click.echo("\n".join([*(f"error: {cause}" for cause in causes), f"hint: {hint}"]), err=True)


def _print(grid: "Grid") -> None:
    print_table((node.name, node, _HOW_IT_STARTS[node.runtime.lazy_index]) for node in grid.nodes)
    for name, row in grid.rows.items():
        click.echo(f"\n{name}")
        print_table(("", judged.node.name, judged.verdict.words, _explained(judged)) for judged in row)


def _explained(judged: "NodeVerdict") -> str:
    reason = f"{judged.reason} (excepted)" if judged.is_excepted else judged.reason
    return f"{reason} → {judged.advice}" if judged.advice else reason
