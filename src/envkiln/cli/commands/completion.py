from typing import Any

import click
from click.shell_completion import get_completion_class

from envkiln.cli.common.options import file_option, json_option
from envkiln.cli.common.output import print_json


@click.command("completion")
@file_option
@json_option
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def command(context: click.Context, /, shell: str, as_json: bool, **_: Any) -> None:
    """Print a script that completes commands and cell names in your shell.

    For bash, add this line to .bashrc: eval "$(envkiln completion bash)"
    """
    completer = get_completion_class(shell)
    assert completer
    script = completer(context.find_root().command, {}, "envkiln", "_ENVKILN_COMPLETE").source()
    if shell == "bash":
        # bash would take the colon in a cell's name for the end of a word.
        script += "\nCOMP_WORDBREAKS=${COMP_WORDBREAKS//:}"
    if as_json:
        print_json({"shell": shell, "script": script})
    else:
        click.echo(script)
