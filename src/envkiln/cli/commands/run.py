import os
import signal
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import click

import envkiln
from envkiln.base.errors import InputError
from envkiln.cli.common.options import complete_cell, layout_option, platform_option, with_project
from envkiln.cli.common.output import print_json


@click.command("run")
@with_project
@click.argument("name", metavar="CELL", shell_complete=complete_cell)
@click.argument("words", nargs=-1, metavar="[-- COMMAND...]")
@layout_option
@platform_option
@click.option("--user", metavar="UID[:GID]", help="The user to run as; by default, the image's user.")
@click.option(
    "--mount", "mounts", metavar="SRC:DST[:ro]", multiple=True, help="Mount a path of this host in the container."
)
@click.option("--live", is_flag=True, help="Mount your working files over their copies, so that edits need no build.")
@click.option("--network", is_flag=True, help="Share the host's network; by default there is only loopback.")
@click.option("--gpu", is_flag=True, help="Give the container this host's NVIDIA GPUs and driver.")
@click.option(
    "-e",
    "--env",
    "variables",
    metavar="NAME[=VALUE]",
    multiple=True,
    help="Set a variable. A name alone passes on your own value.",
)
@click.option(
    "-w", "--workdir", metavar="FOLDER", help="The folder to start in; by default, the image's working folder."
)
@click.option("--shell", is_flag=True, help="Start an interactive bash, whatever the image's command is.")
def command(
    project: "envkiln.Project", as_json: bool, name: str, words: Sequence[str], shell: bool, **options: Any
) -> None:
    """Run a command in a built image.

    The command sees the image's variables, not yours. envkiln exits with the command's status.
    """
    cell = project.cell(name, options.pop("platform"))
    if shell and (words or as_json):
        raise InputError("--shell takes no command, and prints no JSON", hint="leave one of them out")
    env = dict(_variables((*(["TERM"] if shell else []), *options.pop("variables"))))
    words = ("bash", "-i") if shell else words
    # Ending by an exception lets the sandbox send the image's stop signal first.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    outcome = project.run(cell, words, env=env, capture=as_json, **options)
    if as_json:
        print_json({"cell": cell.name, "platform": cell.platform.name, **outcome._asdict()})
    sys.exit(outcome.status)


def _variables(typed: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Parse --env options as Docker does: a name alone passes on this host's value, if there is one."""
    for name, has_value, value in (word.partition("=") for word in typed):
        if not name:
            raise InputError("--env names no variable", hint="write NAME=VALUE, or NAME")
        if has_value or name in os.environ:
            yield name, value if has_value else os.environ[name]
