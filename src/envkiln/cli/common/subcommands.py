"""A command that takes cells, or else the name of a subcommand."""

from collections.abc import Mapping
from typing import Any

import click

from envkiln.cli.common.help import with_help


class CellsOrSubcommand(click.Command):
    """click's own groups can't take arguments in place of a subcommand, so this class dispatches by itself."""

    def __init__(self, *args: Any, subcommands: Mapping[str, click.Command], **options: Any) -> None:
        super().__init__(*args, **options)
        self.commands = {name: with_help(inner) for name, inner in subcommands.items()}

    def make_context(
        self, info_name: str | None, args: list[str], parent: click.Context | None = None, **extra: Any
    ) -> click.Context:
        # This parse stops at the first word that is no option, and takes the rest for names.
        first = super().make_context(info_name, [*args], parent, resilient_parsing=True, allow_interspersed_args=False)
        words = first.params["names"]
        if not words or words[0] not in self.commands or "--" in args[: -len(words)]:
            return super().make_context(info_name, args, parent, **extra)
        rest = [*args[: -len(words)], *words[1:]]
        return self.commands[words[0]].make_context(f"{info_name} {words[0]}", rest, parent, **extra)

    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, inner.get_short_help_str()) for name, inner in self.commands.items()])
