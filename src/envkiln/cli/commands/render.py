import sys
from pathlib import Path

import click

import envkiln
from envkiln.base.errors import shown
from envkiln.base.formatting import counted
from envkiln.cli.common.options import with_cells
from envkiln.cli.common.output import print_json, print_table


@click.command("render")
@with_cells
@click.option(
    "-o",
    "--output",
    type=click.Path(path_type=Path),
    default=Path("dockerfiles"),
    show_default=True,
    help="The folder to write, which is also the Dockerfiles' build context.",
)
@click.option("--check", is_flag=True, help="Write nothing; fail if the folder differs from what would be written.")
def command(project: "envkiln.Project", cells: "list[envkiln.Cell]", as_json: bool, output: Path, check: bool) -> None:
    """Write Dockerfiles and Apptainer definitions from the locks.

    Use them where envkiln can't build, such as on macOS. It also writes a bake file, and updates the cells that are
    already in the folder.
    """
    from envkiln.ship.render.context import folder_of

    chosen, found = project.render(cells, output, check=check)
    recipes = [
        {
            "cell": cell.name,
            "platform": cell.platform.name,
            "dockerfile": shown(output / folder_of(cell) / "Dockerfile"),
            "definition": shown(output / folder_of(cell) / "Apptainer.def"),
        }
        for cell in chosen
    ]
    if as_json:
        print_json({"recipes": recipes, "differences": {shown(output / path): how for path, how in found.items()}})
    elif not found:
        click.echo(f"{shown(output)} is up to date for {counted(len(chosen), 'cell')}")
    elif check:
        click.echo(f"{shown(output)} is out of date in {counted(len(found), 'file')}")
        print_table((how, shown(output / path)) for path, how in found.items())
    else:
        removed = sum(how == "obsolete" for how in found.values())
        changes = f"wrote {counted(len(found) - removed, 'file')}" + (f", removed {removed}" if removed else "")
        click.echo(f"rendered {counted(len(chosen), 'cell')} into {shown(output)}: {changes}")
        print_table((recipe["cell"], recipe["platform"], recipe["dockerfile"]) for recipe in recipes)
    if check and found:
        click.echo("hint: run this `envkiln render` command without --check, and commit the result", err=True)
        sys.exit(1)
