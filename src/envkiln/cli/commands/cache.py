import re
from collections import Counter
from typing import Any

import click

from envkiln.base.formatting import size_text
from envkiln.cli.common.options import file_option, json_option
from envkiln.cli.common.output import print_json, print_table

_UNITS = {"": 1, "K": 10**3, "M": 10**6, "G": 10**9, "T": 10**12}


def _bytes(_context: click.Context, _parameter: click.Parameter, text: str | None) -> int | None:
    if text is None:
        return None
    if not (size := re.fullmatch(r"(\d+(?:\.\d+)?) ?([KMGT]?)B?", text.upper())):
        raise click.BadParameter("write it like 20G or 500MB")
    return int(float(size[1]) * _UNITS[size[2]])


@click.group("cache", invoke_without_command=True)
@file_option
@json_option
@click.pass_context
def command(context: click.Context, /, as_json: bool, **_: Any) -> None:
    """Show the cache's size, verify it, or free its disk space."""
    context.default_map = {name: {"as_json": as_json} for name in ("size", "gc", "verify")}
    if not context.invoked_subcommand:
        context.invoke(size, as_json=as_json)


@command.command()
@file_option
@json_option
def size(as_json: bool, **_: Any) -> None:
    """Show how much disk the cache takes, by kind of entry."""
    from envkiln.store.cache import Cache
    from envkiln.store.cleanup import entries

    cache, sizes = Cache(), Counter[str]()
    for entry in entries(cache):
        sizes[entry.kind] += entry.size
    if as_json:
        print_json({"path": str(cache.path), "size": sizes.total(), "kinds": dict(sizes.most_common())})
    else:
        print_table((kind, size_text(size)) for kind, size in [*sizes.most_common(), (cache.path, sizes.total())])


@command.command()
@file_option
@json_option
@click.option(
    "--unused-days",
    type=click.FloatRange(min=0),
    default=30,
    show_default=True,
    help="Remove the entries that were last used more than this many days ago.",
)
@click.option(
    "--max-size",
    metavar="SIZE",
    callback=_bytes,
    help="Also remove the oldest entries until the cache fits this size, such as 20G.",
)
@click.option("--all", "everything", is_flag=True, help="Remove everything.")
def gc(as_json: bool, unused_days: float, max_size: int | None, everything: bool, **_: Any) -> None:
    """Remove the entries that have not been used lately.

    It waits for running builds. Built images keep all their layers.
    """
    from envkiln.store.cache import Cache
    from envkiln.store.cleanup import collect_garbage

    removed = collect_garbage(Cache(), unused_days=0 if everything else unused_days, max_bytes=max_size)
    freed = sum(entry.size for entry in removed)
    if as_json:
        print_json({"removed": len(removed), "freed": freed})
    else:
        click.echo(f"removed {len(removed)} entries, {size_text(freed)}")


@command.command()
@file_option
@json_option
def verify(as_json: bool, **_: Any) -> None:
    """Hash the whole cache, and remove the damaged entries.

    It waits for running builds.
    """
    from envkiln.cli.common.progress import terminal_reporter
    from envkiln.layers.damage import remove_damage
    from envkiln.store.cache import Cache

    whole, damaged, unchecked = remove_damage(Cache(), terminal_reporter())
    removed = [f"{entry.kind}/{entry.path.name}" for entry in damaged]
    if as_json:
        print_json({"whole": len(whole), "removed": removed, "not_checked": len(unchecked)})
        return
    for name in removed:
        click.echo(f"removed {name}, which was damaged")
    click.echo(f"{len(whole)} entries are whole, {len(removed)} were damaged, {len(unchecked)} not checked")
