import sys
from pathlib import Path

import click

import envkiln
from envkiln.base.errors import shown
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
    elif check:
        print_table((how, shown(output / path)) for path, how in found.items())
    else:
        print_table([*recipe.values()] for recipe in recipes)
    if check and found:
        click.echo("hint: run `envkiln render`, and commit the result", err=True)
        sys.exit(1)
