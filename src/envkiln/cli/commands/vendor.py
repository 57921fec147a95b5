from typing import TYPE_CHECKING

import click

from envkiln.cli.options import with_cells
from envkiln.cli.output import print_json, size_text

if TYPE_CHECKING:
    from envkiln.project import Project
    from envkiln.spec.cell import Cell


@click.command("vendor")
@with_cells
@click.option("--to", metavar="DIR", default="vendor", show_default=True, help="A folder, s3://… or gs://….")
def command(project: "Project", cells: "list[Cell]", as_json: bool, to: str) -> None:
    """Copy every locked input, for `build --offline --vendor DIR`."""
    from envkiln.build.vendor import vendor

    result = vendor(project, cells, to)
    if as_json:
        print_json({"to": to} | result._asdict())
    else:
        click.echo(f"{to} has all {result.inputs} inputs; copied {result.copied}, {size_text(result.size)}")
