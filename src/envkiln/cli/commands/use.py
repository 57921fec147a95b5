from pathlib import Path
from typing import Any

import click

from envkiln.cli.common.options import complete_cell, file_option, input_layout_option, json_option, platform_option
from envkiln.cli.common.output import print_json
from envkiln.cli.common.progress import terminal_reporter
from envkiln.ship.snippets.kinds import kind_names

_COUNT = click.IntRange(1, 100_000)


class _WithCommand(click.Command):
    """A command that splits its arguments at `--`.

    click drops `--`, and then can't tell the last cell's name from the first word of the user's command.
    """

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        end = args.index("--") if "--" in args else len(args)
        rest = super().parse_args(ctx, args[:end])
        ctx.params["command"] = tuple(args[end + 1 :])
        return rest


@click.command("use", cls=_WithCommand)
@file_option
@json_option
@click.argument("names", nargs=-1, metavar="[CELL]... [-- COMMAND...]", shell_complete=complete_cell)
@click.option(
    "--on",
    "kind",
    type=click.Choice(kind_names()),
    required=True,
    help="The kind of cluster or tool that will run the cell.",
)
@click.option(
    "--release",
    metavar="RELEASE",
    default="build/release.json",
    show_default=True,
    help="The release manifest, or the version of the last release.",
)
@click.option(
    "--registry",
    metavar="REGISTRY/PREFIX",
    help="The registry that the cluster pulls from; by default, the first published to.",
)
@platform_option
@click.option("--name", metavar="NAME", help="The job's or cluster's name; by default, it comes from the cell's.")
@click.option("--nodes", type=_COUNT, default=1, metavar="N", help="How many nodes, or Ray workers; 1 by default.")
@click.option(
    "--gpus",
    type=click.IntRange(0, 1000),
    metavar="N",
    help="GPUs on each node; by default, 1 for a CUDA cell and otherwise 0.",
)
@click.option("--cpus", type=_COUNT, metavar="N", help="CPUs on each node; by default, the cluster decides.")
@click.option("--memory", metavar="AMOUNT", help="Memory on each node, such as 64G; by default, the cluster decides.")
@click.option("-e", "--env", metavar="NAME=VALUE", multiple=True, help="Set a variable.")
@click.option("--mount", metavar="SRC:DST[:ro]", multiple=True, help="Mount a path of the node in the container.")
@click.option("--pull-secret", metavar="NAME", help="The Kubernetes secret that has the registry's login.")
@click.option("--local", is_flag=True, help="On a laptop, use the locally built image instead of the published one.")
@input_layout_option
def command(file: Path, as_json: bool, names: list[str], kind: str, release: str, layout: Path, **given: Any) -> None:
    """Print a job file that runs a cell on a cluster or a laptop."""
    from envkiln.image.layout import Layout
    from envkiln.ship.snippets.parts.options import WorkloadOptions, parse_host_mount, parse_memory, parse_variable
    from envkiln.ship.snippets.published import PublishedCells
    from envkiln.ship.snippets.snippet import cluster_snippet

    published = PublishedCells(release, file, given.pop("registry"), given.pop("platform"))
    given["memory"] = None if given["memory"] is None else parse_memory(given["memory"])
    given["env"] = dict(map(parse_variable, given["env"]))
    given["mount"] = tuple(map(parse_host_mount, given["mount"]))
    snippet = cluster_snippet(kind, names, published, WorkloadOptions(**given), Layout(layout))
    for warning in snippet.warnings:
        terminal_reporter().warn(warning)
    if as_json:
        print_json(snippet.as_json())
    else:
        click.echo(snippet.text, nl=False)
