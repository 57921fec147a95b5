import click

import envkiln
from envkiln.cli.common.options import complete_cell, platform_option, with_project
from envkiln.cli.common.output import print_json


@click.command("why")
@with_project
@click.argument("name", metavar="CELL", shell_complete=complete_cell)
@click.argument("package")
@platform_option
def command(project: "envkiln.Project", name: str, package: str, platform: str | None, as_json: bool) -> None:
    """Explain why a cell has a package, and what limits its version."""
    explanations = project.why(project.cell(name, platform), package)
    if as_json:
        print_json([explanation._asdict() for explanation in explanations])
        return
    for found in explanations:
        click.echo(f"{found.name} {found.version} ({found.kind})")
        for line in found.asked:
            click.echo(f"  asked for by {line}")
        if found.chain and not found.asked:
            click.echo(f"  comes with {' → '.join(found.chain)}")
        for dependent in found.needed_by:
            click.echo(f"  needed by {dependent}")
        for note in found.notes:
            click.echo(f"  note: {note}")
