import click

import envkiln
from envkiln.base.errors import InputError, shown
from envkiln.cli.common.options import layout_option, with_project
from envkiln.cli.common.output import print_json


@click.command("prune")
@with_project
@layout_option
@click.option("--dry-run", is_flag=True, help="Only say what would be removed.")
def command(project: "envkiln.Project", as_json: bool, dry_run: bool) -> None:
    """Remove the locks and built images of cells that have left the matrix."""
    leftovers = project.leftovers()
    if doubt := leftovers.doubt:
        cause = f"nothing is removed, since it is not known what other cells use: {doubt.cause}"
        raise InputError(cause, hint=doubt.hint, origin=doubt.origin)
    if not dry_run:
        leftovers.remove(project.layout)
    locks = [shown(path) for path in leftovers.locks]
    if as_json:
        print_json({"locks": locks, "images": leftovers.images})
        return
    lines = [f"{'would remove' if dry_run else 'removed'} {name}" for name in [*locks, *leftovers.images]]
    click.echo("\n".join(lines) or "every lock and image belongs to a cell")
