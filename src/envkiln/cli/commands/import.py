from pathlib import Path
from typing import Any

import click

import envkiln
from envkiln.base.errors import shown
from envkiln.cli.common.options import with_project
from envkiln.cli.common.output import print_json


@click.command("import")
@with_project
@click.argument("path", metavar="FILE|FOLDER", type=click.Path(path_type=Path))
@click.option("--name", help="The environment's name; by default, that in the file, or of its folder.")
@click.option("--python", metavar="VERSION", help="The Python version; by default, it is inferred from the file.")
@click.option(
    "--cuda", metavar="VERSION|none", help="The CUDA version; by default, it is inferred from the file and the fleet."
)
@click.option(
    "--as-of",
    metavar="DATE|none",
    help="Prefer the package versions of this date; by default, the date is inferred from the project.",
)
@click.option("--extra", "extras", multiple=True, help="Also install this extra of the project.")
@click.option(
    "--group", "groups", multiple=True, help="Also install this dependency group, or choose this pixi environment."
)
@click.option("--without", metavar="PACKAGE", multiple=True, help="Leave out this package, although the file lists it.")
@click.option("--keep-channels", is_flag=True, help="Use `defaults`, `pytorch` and `nvidia` if the file names them.")
@click.option("--build-arg", "build_args", metavar="NAME=VALUE", multiple=True, help="Set an ARG of a Dockerfile.")
@click.option("--target", metavar="STAGE", help="The Dockerfile stage to import; by default, the last one.")
@click.option(
    "--context", metavar="FOLDER", help="A Dockerfile's build context; by default, the folder that has its COPY paths."
)
@click.option("--offline", is_flag=True, help="Add the environment without locking it, and contact nothing.")
def command(project: "envkiln.Project", path: Path, as_json: bool, **options: Any) -> None:
    """Turn a Dockerfile or a Python project into an environment.

    It reads an environment.yml, a requirements file, a pyproject.toml, another tool's lock or a Dockerfile. It adds an
    environment to the matrix, and locks it. Given a folder, it picks the file itself.
    """
    from envkiln.lock.importing.ignoring import ignore_outputs
    from envkiln.lock.loosening.routine import condensed

    imported = project.import_file(path, **options)
    gitignore = ignore_outputs(Path())
    if as_json:
        print_json(imported.as_json())
        return
    click.echo(f"added {imported.environment} to {shown(project.path)}")
    if gitignore:
        click.echo(f"added /build/ to {shown(gitignore)}")
    summaries = {result.cell: result.summary.lines() for result in imported.locks}
    for cell in imported.cells:
        click.echo(f"{cell.name}  {cell.platform}  {'locked' if cell in summaries else 'not locked'}")
        click.echo("".join(f"  {line}\n" for line in summaries.get(cell, ())), nl=False)
    if (lines := imported.run_lines) and lines.total:
        click.echo(
            f"  {lines.locked} of {lines.total} RUN lines became locked inputs ({lines.locked / lines.total:.0%})"
        )
    for label, numbers in (("steps", lines.steps), ("not reproducible", lines.not_reproducible)) if lines else ():
        if numbers:
            click.echo(f"  {label}: line{'s' * (len(numbers) > 1)} {', '.join(map(str, numbers))}")
    for line in (
        *(f"note: {note}" for note in condensed(imported.notes)),
        *(f"needs: {need}" for need in imported.needs),
    ):
        click.echo(f"  {line}")
    click.echo(f"next: envkiln build {imported.environment}")
