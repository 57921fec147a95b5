"""Prints results on stdout."""

import json
from collections.abc import Iterable, Sequence

import click


def print_json(value: object) -> None:
    click.echo(json.dumps(value, indent=2))


def print_table(rows: Iterable[Sequence[object]]) -> None:
    """Print plain columns, never wrapped or cut, so that `grep` and `awk` can read them."""
    texts = [[str(value) for value in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*texts, strict=True)]
    if texts:
        click.echo("\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in texts))


def printable(text: str) -> str:
    """Escape control characters, so that text from an image or an advisory can't control the terminal."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)
