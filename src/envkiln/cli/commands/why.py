import re

import click

import envkiln
from envkiln.cli.common.options import complete_cell, platform_option, with_project
from envkiln.cli.common.output import print_json
from envkiln.cli.common.verbose import is_verbose

_MOST_DEPENDENTS = 10


@click.command("why")
@with_project
@click.argument("name", metavar="CELL", shell_complete=complete_cell)
@click.argument("package")
@platform_option
def command(project: "envkiln.Project", name: str, package: str, platform: str | None, as_json: bool) -> None:
    """Explain why a cell has a package, and what limits its version."""
    from envkiln.lock.describing import with_short_lists

    explanations = project.why(project.cell(name, platform), package)
    if as_json:
        print_json([explanation._asdict() for explanation in explanations])
        return
    for found in explanations:
        click.echo(f"{found.name} {found.version} ({found.kind})")
        for line in found.asked:
            click.echo(f"  requested by {line}")
        if found.chain and not found.asked:
            click.echo(f"  installed through {' → '.join(found.chain)}")
        # A dependent with an upper bound may explain the version, so those come first.
        dependents = sorted(found.needed_by, key=lambda dependent: not re.search("<|==|~=", dependent))
        shown = dependents if is_verbose() else dependents[:_MOST_DEPENDENTS]
        for dependent in shown:
            click.echo(f"  needed by {dependent}")
        if len(shown) < len(dependents):
            click.echo(f"  and by {len(dependents) - len(shown)} more; -v lists them")
        for note in found.notes:
            click.echo(f"  note: {note if is_verbose() else with_short_lists(note)}")
