from typing import TYPE_CHECKING

import click

from envkiln.base.formatting import size_text
from envkiln.cli.common.options import with_cells
from envkiln.cli.common.output import print_json

if TYPE_CHECKING:
    from envkiln.project import Project
    from envkiln.spec.cell import Cell


@click.command("vendor")
@with_cells
@click.option("--to", metavar="DIR", default="vendor", show_default=True, help="A folder, s3://… or gs://….")
def command(project: "Project", cells: "list[Cell]", as_json: bool, to: str) -> None:
    """Copy every locked input, for `build --offline --vendor DIR`."""
    result = project.vendor(cells, to)
    if as_json:
        print_json({"to": to} | result._asdict())
    else:
        click.echo(f"{to} has all {result.inputs} inputs; copied {result.copied}, {size_text(result.size)}")
