import click

import envkiln
from envkiln.base.formatting import size_text
from envkiln.cli.common.options import with_cells
from envkiln.cli.common.output import print_json


@click.command("vendor")
@with_cells
@click.option(
    "--to", metavar="DIR", default="vendor", show_default=True, help="Where to copy them: a folder, s3://… or gs://…."
)
def command(project: "envkiln.Project", cells: "list[envkiln.Cell]", as_json: bool, to: str) -> None:
    """Copy every locked input, so that you can build offline."""
    result = project.vendor(cells, to)
    if as_json:
        print_json({"to": to} | result._asdict())
    else:
        click.echo(f"{to} has all {result.inputs} inputs; copied {result.copied}, {size_text(result.size)}")
