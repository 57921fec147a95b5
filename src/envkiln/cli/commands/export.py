from pathlib import Path
from typing import Any

import click

import envkiln
from envkiln.base.errors import InputError
from envkiln.base.formatting import size_text
from envkiln.cli.common.options import gate_options, input_layout_option, release_option, with_cells
from envkiln.cli.common.output import print_json, print_table
from envkiln.ship.export.formats import format_names

_DEFAULT_FOLDER = "build/export"


@click.command("export")
@with_cells
@click.option(
    "--format", "formats", type=click.Choice(format_names()), multiple=True, help="The file format; may be repeated."
)
@click.option(
    "--to",
    "addresses",
    metavar="PLACE",
    multiple=True,
    help=f"A folder, a file, s3://BUCKET/PREFIX or gs://BUCKET/PREFIX; may be repeated.  [default: {_DEFAULT_FOLDER}]",
)
@click.option("--load", "engine", type=click.Choice(["docker", "podman"]), help="Load the images into this engine.")
@release_option("The release manifest in which to record the files.")
@input_layout_option
@gate_options
def command(
    project: "envkiln.Project",
    cells: "list[envkiln.Cell]",
    as_json: bool,
    formats: tuple[str, ...],
    addresses: tuple[str, ...],
    engine: str | None,
    release: Path,
    **gate: Any,
) -> None:
    """Write built images as files for Apptainer, enroot or Docker.

    The files go to a folder or a bucket. With --load, the images go straight into Docker or podman.
    """
    if not formats and (addresses or not engine):
        hint = f"give --format {'|'.join(format_names())}" + ("" if addresses else ", or --load docker|podman")
        raise InputError("no format was given", hint=hint)
    files = project.export(cells, formats, addresses or [_DEFAULT_FOLDER], release, **gate) if formats else []
    loaded = project.load(cells, engine, **gate) if engine else []
    if as_json:
        print_json(
            [entry.model_dump() | {"sent": sent} for entry, sent in files] + [image._asdict() for image in loaded]
        )
        return
    print_table(
        ("wrote" if sent else "already up to date", entry.location, size_text(entry.size)) for entry, sent in files
    )
    for image in loaded:
        click.echo(f"loaded {image.cell} for {image.platform} into {image.engine}")
