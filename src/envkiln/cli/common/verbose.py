"""`-v`, which every command has."""

import sys
from collections.abc import Callable
from typing import Any, TypeVar

import click

C = TypeVar("C", bound=Callable[..., Any] | click.Command)

_HELP = "Show routine notes, and log each decision, download and subprocess."


def verbose_option(more_help: str = "", *, expose_value: bool = True) -> Callable[[C], C]:
    help_text = f"{more_help} {_HELP}".strip()
    return click.option(
        "-v", "--verbose", is_flag=True, is_eager=True, callback=_start, help=help_text, expose_value=expose_value
    )


def is_verbose() -> bool:
    return bool(click.get_current_context().meta.get(__name__))


def _start(context: click.Context, _: click.Parameter, is_given: bool) -> bool:
    if is_given and not context.meta.get(__name__):
        context.meta[__name__] = True
        # Importing logging at the top would slow `--help` by 5%.
        import logging

        from envkiln.base.log import log

        handler = logging.StreamHandler(sys.stderr)
        handler.setFormatter(logging.Formatter("debug: %(message)s"))
        log.addHandler(handler)
        log.setLevel(logging.DEBUG)
    return is_given
