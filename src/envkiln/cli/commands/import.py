from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import envkiln
from envkiln.base.errors import shown
from envkiln.base.formatting import counted
from envkiln.base.progress import Reporter
from envkiln.cli.common.options import with_project
from envkiln.cli.common.output import print_json
from envkiln.cli.common.verbose import is_verbose

if TYPE_CHECKING:
    from envkiln.lock.importing.importer import Imported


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

    imported = project.import_file(path, **options)
    gitignore = ignore_outputs(Path())
    if as_json:
        print_json(imported.as_json())
        return
    click.echo(f"added the environment {imported.environment} to {shown(project.path)}")
    if gitignore:
        click.echo(f"added /build/ to {shown(gitignore)}")
    click.echo("\n".join([*_result(imported), *_to_act_on(imported), *_notes(imported)]))
    first = "put the missing paths in place, then run " if imported.missing else ""
    click.echo(f"next: {first}envkiln build {imported.environment}")


def _result(imported: "Imported") -> Iterator[str]:
    from envkiln.lock.describing import LockLines

    summaries = {
        result.cell: [result.summary.headline(), *LockLines(result, Reporter(), is_verbose()).held_back()]
        for result in imported.locks
    }
    for cell in imported.cells:
        yield f"{cell.name}  {cell.platform}  {'locked' if cell in summaries else 'not locked yet'}"
        yield from (f"  {line}" for line in summaries.get(cell, ()))
    if (lines := imported.run_lines) and lines.total:
        yield f"  {lines.locked} of {lines.total} RUN lines became locked inputs ({lines.locked / lines.total:.0%})"
        if lines.steps:
            yield f"  still run as shell steps during the build: {_line_numbers(lines.steps)}"


def _to_act_on(imported: "Imported") -> Iterator[str]:
    spec = imported.cells[0].spec
    kinds = {str(spec.base): "the base image ", **dict.fromkeys(map(str, spec.channels), "the conda channel ")}
    remote = [kinds.get(need, "") + need for need in imported.needs if need not in imported.missing]
    yield from _section("missing paths:", imported.missing)
    yield from _section("needs access to:", remote)
    if imported.run_lines and (numbers := imported.run_lines.not_reproducible):
        yield f"not reproducible: {_line_numbers(numbers)} may download things that the lock doesn't pin"


def _notes(imported: "Imported") -> Iterator[str]:
    from envkiln.lock.loosening.routine import split_notes

    important, routine = split_notes(imported.notes)
    yield from _section("review what was chosen, changed or left out:", important)
    # An import can't be repeated with -v, and no lock records the notes about a Dockerfile's lines.
    if is_verbose() or imported.run_lines:
        yield from _section("routine notes:", routine)
    elif routine:
        yield f"{counted(len(routine), 'routine note')} not shown; the lock file lists those about packages"


def _section(heading: str, lines: Sequence[str]) -> list[str]:
    return [heading, *(f"  {line}" for line in lines)] if lines else []


def _line_numbers(numbers: Sequence[int]) -> str:
    return f"line{'s' * (len(numbers) > 1)} {', '.join(map(str, numbers))}"
