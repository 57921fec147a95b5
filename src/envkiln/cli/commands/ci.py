from pathlib import Path
from typing import Any

import click

import envkiln
from envkiln.cli.common.ci_jobs import SUBCOMMANDS
from envkiln.cli.common.options import layout_option, release_option, with_cells, with_remotes
from envkiln.cli.common.pipeline import publishing_options, run_pipeline
from envkiln.cli.common.subcommands import CellsOrSubcommand


@click.command("ci", cls=CellsOrSubcommand, subcommands=SUBCOMMANDS)
@with_remotes
@with_cells
@layout_option
@click.option(
    "--changed-since",
    "since",
    metavar="REVISION|RELEASE",
    help="Only the cells that differ from this git revision or release manifest.",
)
@click.option("--profile", "profiles", metavar="NAME", multiple=True, help="Also test what a platform needs.")
@click.option("--junit", type=click.Path(dir_okay=False, path_type=Path), help="Also write the tests' results there.")
@click.option("--no-gate", is_flag=True, help="Only build and test. The publish of --to still applies the gate.")
@publishing_options
@release_option("The release manifest, to which the cells are added.")
def command(project: "envkiln.Project", cells: "list[envkiln.Cell]", as_json: bool, **options: Any) -> None:
    """Check the locks, build and test each cell, and with --to publish them if all have passed.

    A cell that the registry already has, and that passed the same tests then, is neither built nor tested again.
    """
    run_pipeline(project, cells, as_json, **options)
