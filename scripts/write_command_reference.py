"""Writes docs/reference/commands.md from the commands' own help."""

import inspect
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import click

from envkiln.cli import main
from envkiln.cli.common.help import examples_of, full_name, help_catalog

PAGE = Path(__file__).parents[1] / "docs/reference/commands.md"
Option = tuple[str, str]
"""An option's flags and its help."""
_EVERYWHERE = {"-f, --file PATH", "--json", "-v, --verbose"}
_SHARED_FROM = 4
_INTRODUCTION = """\
# Commands

<!-- scripts/write_command_reference.py writes this page from --help. -->

Every command takes `-f FILE` (the matrix), `--json`, `-v` and `--help`. [The command line](cli.md) explains those,
exit statuses and variables. A `CELL` is a cell's name, an environment's name or a glob. If you name none, most commands
take all cells."""


def command_contexts(context: click.Context) -> Iterator[click.Context]:
    """Yield a context for each command below `context`, subcommands included, in the order of `--help`."""
    command = context.command
    if isinstance(command, click.Group) and not context.parent:
        names = (name for group in help_catalog()["groups"].values() for name in group)
        inner = {name: command.get_command(context, name) for name in names}
    else:
        inner = getattr(command, "commands", {})
    for name, subcommand in inner.items():
        assert subcommand
        yield (below := click.Context(subcommand, context, name))
        yield from command_contexts(below)


def reference_page() -> str:
    contexts = list(command_contexts(click.Context(main, info_name="envkiln")))
    uses = Counter(option for context in contexts for option in _options(context))
    shared = [option for option, count in uses.items() if count >= _SHARED_FROM]
    groups = [
        (title, ", ".join(f"[`{name}`](#envkiln-{name})" for name in names))
        for title, names in help_catalog()["groups"].items()
    ]
    sections = [_section(context, shared) for context in contexts]
    parts = [_INTRODUCTION, _table(("To", "Use"), groups), *sections, "## Shared options", _option_table(shared)]
    return "\n\n".join(parts) + "\n"


def _section(context: click.Context, shared: list[Option]) -> str:
    name, options = full_name(context), _options(context)
    examples = "\n".join(f"# {purpose}\n{line}" for purpose, line in examples_of(context).items())
    parts = [
        f"## {name}",
        f"`{name} {' '.join(context.command.collect_usage_pieces(context))}`",
        inspect.cleandoc(context.command.help or "").replace("\n\n", "\n"),
        f"```sh\n{examples}\n```",
    ]
    if own := [option for option in options if option not in shared]:
        parts.append(_option_table(own))
    if flags := [re.findall(r"--[\w-]+", option[0])[-1] for option in options if option in shared]:
        parts.append(f"[Shared options](#shared-options): {', '.join(f'`{flag}`' for flag in flags)}.")
    return "\n\n".join(parts)


def _options(context: click.Context) -> list[Option]:
    records = (one.get_help_record(context) for one in context.command.params if isinstance(one, click.Option))
    return [(flags, " ".join(text.split())) for flags, text in filter(None, records) if flags not in _EVERYWHERE]


def _option_table(options: list[Option]) -> str:
    return _table(("Option", "Meaning"), [(f"`{flags}`", text) for flags, text in options])


def _table(header: tuple[str, str], rows: list[tuple[str, str]]) -> str:
    lines = (
        "| " + " | ".join(text.replace("|", "\\|") for text in row) + " |" for row in [header, ("---", "---"), *rows]
    )
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(reference_page())
