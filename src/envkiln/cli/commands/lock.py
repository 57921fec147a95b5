import sys
from typing import TYPE_CHECKING

import click

from envkiln.base.errors import InputError, shown
from envkiln.cli.common.options import with_cells
from envkiln.cli.common.output import print_json, print_table

if TYPE_CHECKING:
    from envkiln.lock.locker import LockResult
    from envkiln.project import Project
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
@click.option("--upgrade", is_flag=True, help="Move the locks to the newest edition, and keep their pins.")
def command(
    project: "Project", cells: "list[Cell]", as_json: bool, check: bool, update: tuple[str, ...], upgrade: bool
) -> None:
    """Pin every input of the cells by its hash, changing old locks as little as possible."""
    if check and (update or upgrade):
        raise InputError(
            f"--check writes nothing, and {'--update' if update else '--upgrade'} does", hint="give one of them"
        )
    for notice in project.leftovers().notices():
        project.reporter.warn(notice)
    if check:
        _check(project, cells, as_json)
        return
    results = project.lock(cells, update=_EVERYTHING in update or update, upgrade=upgrade)
    if as_json:
        print_json(
            [
                _described(project, result.cell, _outcome(result))
                | {
                    "changes": [change._asdict() for change in result.changes],
                    "notes": result.notes,
                    "reasons": result.reasons,
                    "summary": result.summary.as_json(),
                }
                for result in results
            ]
        )
        return
    for locked in results:
        click.echo(f"{locked.cell.name}  {locked.cell.platform}  {_outcome(locked)}")
        for reason in locked.reasons:
            click.echo(f"  because {reason}")
        for change in locked.changes if locked.old else ():
            click.echo(f"  {change.kind}: {change}")
        for line in (*locked.summary.lines(), *(f"note: {note}" for note in locked.notes)):
            click.echo(f"  {line}")


def _check(project: "Project", cells: "list[Cell]", as_json: bool) -> None:
    states = {cell: project.lock_state(cell) for cell in cells}
    reasons = {cell: project.locks.why_stale(cell) if state == "stale" else [] for cell, state in states.items()}
    if as_json:
        print_json([_described(project, cell, state) | {"reasons": reasons[cell]} for cell, state in states.items()])
    else:
        print_table((cell.name, cell.platform, state, "; ".join(reasons[cell])) for cell, state in states.items())
    if set(states.values()) != {"current"}:
        click.echo("hint: run `envkiln lock`, and commit the result", err=True)
        sys.exit(1)


def _outcome(result: "LockResult") -> str:
    return "created" if not result.old else "changed" if result.is_changed else "current"


def _described(project: "Project", cell: "Cell", state: str) -> dict[str, object]:
    path = shown(project.locks.path(cell))
    return {"cell": cell.name, "platform": cell.platform.name, "lock": path, "edition": cell.edition, "state": state}
