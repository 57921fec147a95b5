import sys
from typing import TYPE_CHECKING

import click

from envkiln.cli.common.options import complete_cell, layout_option, platform_option, with_project
from envkiln.cli.common.output import print_json

if TYPE_CHECKING:
    from envkiln.project import Project


@click.command("run")
@with_project
@click.argument("name", metavar="CELL", shell_complete=complete_cell)
@click.argument("words", nargs=-1, metavar="[-- COMMAND...]")
@layout_option
@platform_option
@click.option("--user", metavar="UID[:GID]", help="Who to run as. Anyone but root gets a read-only root.")
@click.option("--mount", "mounts", metavar="SRC:DST[:ro]", multiple=True, help="A host path to show inside.")
@click.option("--network", is_flag=True, help="Share the host's network; by default there is only loopback.")
@click.option("--gpu", is_flag=True, help="Show the host's NVIDIA GPUs and driver.")
def command(
    project: "Project",
    as_json: bool,
    name: str,
    words: tuple[str, ...],
    platform: str | None,
    user: str | None,
    mounts: tuple[str, ...],
    network: bool,
    gpu: bool,
) -> None:
    """Run a command in a built image, with only the image's variables, and pass on its exit status."""
    cell = project.cell(name, platform)
    outcome = project.run(cell, words, user=user, mounts=mounts, network=network, gpu=gpu, capture=as_json)
    if as_json:
        print_json({"cell": cell.name, "platform": cell.platform.name, **outcome._asdict()})
    sys.exit(outcome.status)
