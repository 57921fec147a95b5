import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from envkiln.cli.options import layout_option, with_cells
from envkiln.cli.output import print_json, print_table

if TYPE_CHECKING:
    from envkiln.fleet.grid import Grid, Outcome
    from envkiln.project import Project
    from envkiln.spec.cell import Cell


@click.command("check")
@layout_option
@with_cells
@click.option("--fleet", type=click.Path(path_type=Path), help="The node types.  [default: fleet.yaml beside -f]")
@click.option("--node", "nodes", metavar="NAME", multiple=True, help="Only this node type; a glob will do.")
def command(project: "Project", cells: "list[Cell]", as_json: bool, fleet: Path | None, nodes: tuple[str, ...]) -> None:
    """Say whether each cell will run on each node type of the fleet, and if not, why."""
    from envkiln.fleet.check import check
    from envkiln.fleet.nodes import required_fleet

    grid = check(project, cells, required_fleet(project.matrix, fleet), nodes)
    if as_json:
        print_json([outcome.as_json() for outcome in grid.outcomes])
    else:
        _print(grid)
    if grid.failures:
        lines = [f"error: {failure}" for failure in grid.failures]
        hint = "hint: change the cell or the node; if another node runs it, list it in this one's `except`"
        click.echo("\n".join([*lines, hint]), err=True)
        sys.exit(1)


def _print(grid: "Grid") -> None:
    print_table((node.name, node) for node in grid.nodes)
    for name, row in grid.rows.items():
        click.echo(f"\n{name}")
        print_table(("", outcome.node.name, outcome.verdict.words, _explained(outcome)) for outcome in row)


def _explained(outcome: "Outcome") -> str:
    reason = f"{outcome.reason} (excepted)" if outcome.is_excepted else outcome.reason
    return f"{reason} → {outcome.advice}" if outcome.advice else reason
