"""`-v`, which every command has."""

import sys
from collections.abc import Callable
from typing import Any, TypeVar

import click

C = TypeVar("C", bound=Callable[..., Any] | click.Command)

_HELP = "Log each decision, download and subprocess to stderr."


def verbose_option(more_help: str = "", *, expose_value: bool = True) -> Callable[[C], C]:
    help_text = f"{more_help} {_HELP}".strip()
    return click.option(
        "-v", "--verbose", is_flag=True, is_eager=True, callback=_start, help=help_text, expose_value=expose_value
    )


def with_verbose(command: click.Command) -> click.Command:
    """Gives it to a command that lacks it, and to those under a group."""
    if all(parameter.name != "verbose" for parameter in command.params):
        verbose_option(expose_value=False)(command)
    for inner in command.commands.values() if isinstance(command, click.Group) else ():
        with_verbose(inner)
    return command


def is_verbose() -> bool:
    return bool(click.get_current_context().meta.get(__name__))


def _start(context: click.Context, _: click.Parameter, is_given: bool) -> bool:
    if is_given and not context.meta.get(__name__):
        context.meta[__name__] = True
        # Not at the top, since it would add a twentieth to `--help`.
        import logging

        from envkiln.base.log import log

        handler = logging.StreamHandler(sys.stderr)
        handler.setFormatter(logging.Formatter("debug: %(message)s"))
        log.addHandler(handler)
        log.setLevel(logging.DEBUG)
    return is_given
