import sys

import click

import envkiln
from envkiln.cli.common.options import with_project
from envkiln.cli.common.output import print_json


@click.command("doctor")
@with_project
def command(project: "envkiln.Project", as_json: bool) -> None:
    """Check that this host can build, and say how to fix what is missing.

    The exit status is 1 if the host can't build.
    """
    from envkiln.judge.doctor import examine_host

    results = examine_host(project.cache)
    if as_json:
        print_json([result._asdict() for result in results])
    for result in results if not as_json else ():
        click.echo(
            f"{'ok' if result.ok else 'FAILED' if result.required else 'missing':8}{result.name}: {result.detail}"
        )
        if result.hint:
            click.echo(f"{'':8}hint: {result.hint}")
    sys.exit(any(result.required and not result.ok for result in results))
