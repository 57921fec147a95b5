import click

import envkiln
from envkiln.base.errors import InputError
from envkiln.cli.common.options import with_project
from envkiln.cli.common.output import print_json
from envkiln.cli.common.verbose import is_verbose


@click.command("diff")
@click.argument("old", default="HEAD")
@click.argument("new", required=False)
@with_project
@click.option("--cell", "globs", metavar="CELL", multiple=True, help="Compare only this cell, environment or glob.")
@click.option("--markdown", "as_markdown", is_flag=True, help="Print the result as Markdown, for a pull request.")
@click.option("--all-changes", is_flag=True, help="List every change, not only those that matter most.")
def command(
    project: "envkiln.Project",
    as_json: bool,
    old: str,
    new: str | None,
    globs: tuple[str, ...],
    as_markdown: bool,
    all_changes: bool,
) -> None:
    """Compare two versions of the project: packages, GPUs and bytes to pull.

    OLD and NEW are each a git revision, a lock file, a release manifest or its version, or a matrix file. By default it
    compares HEAD with your working files.
    """
    from envkiln.judge.diff.writing import markdown, plain_text

    if as_json and as_markdown:
        raise InputError("--json and --markdown can't be combined", hint="give only one of them")
    diff = project.diff(old, new, globs)
    if as_json:
        print_json(diff.as_json())
    elif as_markdown:
        click.echo(markdown(diff, everything=all_changes))
    else:
        click.echo(plain_text(diff, everything=all_changes or is_verbose()))
