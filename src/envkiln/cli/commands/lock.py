import sys
from typing import TYPE_CHECKING

import click

from envkiln.cli.options import with_cells
from envkiln.cli.output import print_json, print_table
from envkiln.errors import InputError, shown

if TYPE_CHECKING:
    from envkiln.project import Locked, Project
    from envkiln.spec.cell import Cell

_EVERYTHING = "*"


@click.command("lock")
@with_cells
@click.option("--check", is_flag=True, help="Write nothing; fail if a lock is missing or stale.")
@click.option(
    "--update",
    metavar="[PACKAGE]",
    is_flag=False,
    flag_value=_EVERYTHING,
    multiple=True,
    help="Take the newest version of a package, or of all. Cells go before this option.",
)
def command(project: "Project", cells: "list[Cell]", as_json: bool, check: bool, update: tuple[str, ...]) -> None:
    """Pin every input of the cells by its hash, changing old locks as little as possible."""
    if check and update:
        raise InputError("--check writes nothing, and --update does", hint="give one of them")
    if check:
        _check(project, cells, as_json)
        return
    results = project.lock(cells, update=_EVERYTHING in update or update)
    if as_json:
        print_json(
            [
                _described(project, each.cell, _outcome(each))
                | {"changes": [change._asdict() for change in each.changes]}
                for each in results
            ]
        )
        return
    for each in results:
        click.echo(f"{each.cell.name}  {each.cell.platform}  {_outcome(each)}")
        for change in each.changes if each.old else ():
            click.echo(f"  {change.kind}: {change}")


def _check(project: "Project", cells: "list[Cell]", as_json: bool) -> None:
    states = {cell: project.lock_state(cell) for cell in cells}
    if as_json:
        print_json([_described(project, cell, state) for cell, state in states.items()])
    else:
        print_table((cell.name, cell.platform, state) for cell, state in states.items())
    if set(states.values()) != {"current"}:
        click.echo("hint: run `envkiln lock`, and commit the result", err=True)
        sys.exit(1)


def _outcome(result: "Locked") -> str:
    return "created" if not result.old else "changed" if result.is_changed else "current"


def _described(project: "Project", cell: "Cell", state: str) -> dict[str, object]:
    return {"cell": cell.name, "platform": cell.platform.name, "lock": shown(project.lock_path(cell)), "state": state}
