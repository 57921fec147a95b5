from pathlib import Path
from typing import TYPE_CHECKING

import click

from envkiln.cli.options import DEFAULT_LAYOUT, with_cells
from envkiln.cli.output import print_json, print_table, size_text
from envkiln.errors import InputError
from envkiln.export.formats import format_names

if TYPE_CHECKING:
    from envkiln.project import Project
    from envkiln.spec.cell import Cell

_DEFAULT_FOLDER = "build/export"


@click.command("export")
@with_cells
@click.option("--format", "formats", type=click.Choice(format_names()), multiple=True, help="May be repeated.")
@click.option(
    "--to",
    "addresses",
    metavar="PLACE",
    multiple=True,
    help=f"A folder, a file, s3://BUCKET/PREFIX or gs://BUCKET/PREFIX; may be repeated.  [default: {_DEFAULT_FOLDER}]",
)
@click.option("--load", "engine", type=click.Choice(["docker", "podman"]), help="Load the images into this engine.")
@click.option(
    "--release",
    type=click.Path(path_type=Path),
    default=Path("build/release.json"),
    show_default=True,
    help="The release manifest, to which the files are added.",
)
# Not `layout_option`: here its -o would be taken for the place of the export.
@click.option(
    "--layout",
    type=click.Path(path_type=Path),
    default=DEFAULT_LAYOUT,
    show_default=True,
    help="The OCI layout that holds built images.",
)
def command(
    project: "Project",
    cells: "list[Cell]",
    as_json: bool,
    formats: tuple[str, ...],
    addresses: tuple[str, ...],
    engine: str | None,
    release: Path,
) -> None:
    """Write built images as files for Apptainer, enroot or Docker, here or in a bucket."""
    from envkiln.export.engines import load
    from envkiln.export.ship import export

    if not formats and (addresses or not engine):
        hint = f"give --format {'|'.join(format_names())}" + ("" if addresses else ", or --load docker|podman")
        raise InputError("no format is chosen", hint=hint)
    files = export(project, cells, formats, addresses or [_DEFAULT_FOLDER], release) if formats else []
    loaded = load(project, cells, engine) if engine else []
    if as_json:
        print_json([entry.model_dump() | {"sent": sent} for entry, sent in files] + [each._asdict() for each in loaded])
        return
    print_table(
        (entry.cell, entry.platform, entry.location, size_text(entry.size), "" if sent else "was there already")
        for entry, sent in files
    )
    print_table((each.cell, each.platform, f"loaded into {each.engine}") for each in loaded)
