from pathlib import Path

import click

import envkiln
from envkiln.base.errors import InputError, shown
from envkiln.cli.common.options import (
    DEFAULT_RELEASE,
    advisories_option,
    input_layout_option,
    with_cells,
)
from envkiln.cli.common.output import print_json

_PATH = click.Path(path_type=Path)


@click.command("report")
@with_cells
@click.option(
    "-o", "--output", type=_PATH, default=Path("build/report.html"), show_default=True, help="The HTML file to write."
)
@click.option("--title", help="The page's heading.")
@click.option("--release", type=_PATH, help=f"The manifest with the addresses to pull.  [default: {DEFAULT_RELEASE}]")
@input_layout_option
@advisories_option
def command(
    project: "envkiln.Project",
    cells: "list[envkiln.Cell]",
    as_json: bool,
    output: Path,
    title: str | None,
    release: Path | None,
    advisories: Path | None,
) -> None:
    """Write one HTML page about the cells.

    The page shows where each cell runs, with its layers, audit findings, vulnerabilities, packages and pull commands.
    """
    from envkiln.base.atomic import write_atomically
    from envkiln.judge.report.page import page_text
    from envkiln.model.release import read_release, release_so_far

    if output.suffix.lower() not in (".html", ".htm") or output.is_dir():
        raise InputError(f"{shown(output)} is not a name for a page", hint="give --output a file that ends in .html")
    manifest = read_release(release) if release else release_so_far(DEFAULT_RELEASE)
    report = project.report(cells, manifest, title, advisories)
    write_atomically(output, page_text(report).encode(errors="backslashreplace"))
    if as_json:
        states = [
            {"cell": entry.cell.name, "platform": entry.cell.platform.name, "state": entry.state}
            for entry in report.entries
        ]
        print_json({"written": shown(output), "cells": states})
    else:
        click.echo(f"wrote {shown(output)}")
