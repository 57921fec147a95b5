"""Adds to each command's help what click leaves out: a whole summary sentence, and examples."""

from pathlib import Path
from typing import Any

import click

from envkiln.cli.common.verbose import verbose_option


def help_catalog() -> dict[str, Any]:
    # base/facts.py would also import pydantic, which doubles the time of `--help`.
    import yaml

    return dict(yaml.load(Path(__file__).with_name("help.yaml").read_bytes(), Loader=yaml.CBaseLoader))


def full_name(context: click.Context) -> str:
    """Return a name such as "envkiln cloud build", however the program itself was started."""
    return f"{full_name(context.parent)} {context.info_name}" if context.parent else "envkiln"


def examples_of(context: click.Context) -> dict[str, str]:
    """Return the examples of the context's command. Each key says what the command line in its value does."""
    return dict(help_catalog()["examples"][full_name(context)])


class HelpContext(click.Context):
    def get_help(self) -> str:
        examples = (f"  # {purpose}\n  {line}" for purpose, line in examples_of(self).items())
        return f"{super().get_help()}\n\nExamples:\n" + "\n\n".join(examples)


def with_help(command: click.Command) -> click.Command:
    """Give a command and its subcommands their examples, a summary that is never cut short, and `-v`."""
    command.context_class = HelpContext
    command.short_help = (command.help or "").partition("\n")[0]
    if all(parameter.name != "verbose" for parameter in command.params):
        verbose_option(expose_value=False)(command)
    for inner in command.commands.values() if isinstance(command, click.Group) else ():
        with_help(inner)
    return command
