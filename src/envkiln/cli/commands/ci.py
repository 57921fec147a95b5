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
    help="Take only the cells that changed since this git revision or release manifest.",
)
@click.option(
    "--profile",
    "profiles",
    metavar="NAME",
    multiple=True,
    help="Also run a platform's checks, as `test --profile` does.",
)
@click.option(
    "--junit", type=click.Path(dir_okay=False, path_type=Path), help="Also write the test results to this JUnit file."
)
@click.option(
    "--no-gate",
    is_flag=True,
    help="Skip the secret search, the audit and the scan policy. With --to, they still run before the push.",
)
@publishing_options
@release_option("The release manifest in which to record the images.")
def command(project: "envkiln.Project", cells: "list[envkiln.Cell]", as_json: bool, **options: Any) -> None:
    """Check the locks, then build, test and optionally publish, as one CI step.

    With --to, it publishes only if every cell has passed. It skips a cell that the registry already has, if that image
    passed the same tests.
    """
    run_pipeline(project, cells, as_json, **options)
