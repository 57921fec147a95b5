"""The subcommands of `release`, which work on the releases that a registry keeps."""

import functools
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from envkiln.base.errors import EnvkilnError
from envkiln.base.formatting import counted
from envkiln.cli.common.options import Command, advisories_option, complete_cell, insecure_option, with_project
from envkiln.cli.common.output import print_json, print_table, printable
from envkiln.cli.common.progress import terminal_reporter

if TYPE_CHECKING:
    from envkiln.project import Project
    from envkiln.ship.history.history import History
    from envkiln.ship.history.past_release import PastRelease
    from envkiln.ship.history.queries import Hit
    from envkiln.ship.history.rollback import TagMove

_cells_argument = click.argument("cells", nargs=-1, metavar="[CELL]...", shell_complete=complete_cell)


def _with_history(command: Command) -> Command:
    """Add the options that locate the releases, and pass `history` and `as_json` to the command."""

    @click.option(
        "--registry",
        "registries",
        metavar="REGISTRY/PREFIX",
        multiple=True,
        help="A prefix that you published to, or one repository; may be repeated. By default, the release manifest's.",
    )
    @click.option(
        "--release",
        "manifests",
        type=click.Path(path_type=Path),
        multiple=True,
        help="The release manifest; may be repeated. By default build/release.json, if it is there.",
    )
    @insecure_option
    @functools.wraps(command)
    def wrapper(
        project: "Project", registries: list[str], manifests: list[Path], insecure: bool, **others: Any
    ) -> None:
        if click.get_current_context().get_parameter_source("file") is ParameterSource.COMMANDLINE:
            project.cells()  # Fail if a matrix given with -f can't be read. The default one may be missing.
        command(history=project.history(registries, manifests=manifests, insecure=insecure), **others)

    return with_project(wrapper)


@click.command("list")
@_with_history
@_cells_argument
def list_releases(history: "History", as_json: bool, cells: list[str]) -> None:
    """List the releases that the registry has, the newest first."""
    releases = history.releases(cells)
    if as_json:
        print_json([release.as_json() for release in releases])
    else:
        _print_rows((*_columns(release), _state(release)) for release in releases)


@click.command()
@_with_history
@click.argument("version", required=False)
def fetch(history: "History", as_json: bool, version: str | None) -> None:
    """Print the release manifest of a version, from the registry.

    With no VERSION, it describes the images that the moving tags point to now.
    """
    from envkiln.model.release import release_text

    click.echo(release_text(history.manifest(version)), nl=False)


@click.command()
@_with_history
@click.argument("wanted", metavar="PACKAGE[SPEC]|ADVISORY")
@advisories_option
def find(history: "History", as_json: bool, wanted: str, advisories: Path | None) -> None:
    """List the published images that contain a package, or that an advisory affects."""
    result = history.find(wanted, advisories)
    if as_json:
        print_json(result.as_json())
    else:
        terminal_reporter().note(f"found in {len(result.images)} of {counted(result.searched, 'image')}")
        _print_rows(
            (image.release, image.platform, hit.kind, hit.name, hit.version, _remarks(image.release, hit))
            for image in result.images
            for hit in image.packages
        )
    if result.unchecked:
        hint = "the list may be incomplete; name each repository to search with --registry"
        raise EnvkilnError("\n".join(f"not searched: {cause}" for cause in result.unchecked), hint=hint)


@click.command()
@_with_history
@_cells_argument
@click.option(
    "--to", metavar="VERSION", help="The version or digest to go back to; by default, the last release is undone."
)
@click.option("--dry-run", is_flag=True, help="Show what would move, and change nothing.")
def rollback(history: "History", as_json: bool, cells: list[str], to: str | None, dry_run: bool) -> None:
    """Point the moving tags back at an earlier release."""
    moves = history.rollback(cells, to=to, dry_run=dry_run)
    if as_json:
        print_json([move.as_json() | {"dry_run": dry_run} for move in moves])
    else:
        verb, count = "would move" if dry_run else "moved", sum(move.moves for move in moves)
        click.echo(f"{verb} {count} of {counted(len(moves), 'tag')}" if count else "no tag needs to move")
        _print_rows((move.history.tag, _outcome(move, verb)) for move in moves)
        if count and not dry_run:
            terminal_reporter().note("the next publish moves these tags again, so first fix what you rolled back")


@click.command()
@_with_history
@_cells_argument
@click.option("--keep", type=int, metavar="N", help="Keep the newest N releases of each cell.")
@click.option("--older-than", metavar="AGE", help="Retire only releases older than this: 90d, 12w, 36h or a date.")
@click.option("--yes", is_flag=True, help="Really delete. Without this, it only lists what it would delete.")
@click.option(
    "--no-machine-images", is_flag=True, help="Continue without checking which images your machine images use."
)
@click.option("--allow-unread", is_flag=True, help="Continue even if some repositories under the prefix can't be read.")
def retire(history: "History", as_json: bool, cells: list[str], yes: bool, **limits: Any) -> None:
    """Delete old releases from the registry, unless something still uses them."""
    plan = history.retire(cells, confirm=yes, **limits)
    actions = [(one, "kept" if one.kept_because else "retired" if yes else "would retire") for one in plan]
    if as_json:
        print_json([one.as_json() | {"action": action} for one, action in actions])
    else:
        click.echo(retirement_summary([action for _, action in actions], "release"))
        _print_rows((*_columns(one.release), action, one.kept_because or "") for one, action in actions)
    if not yes and not all(one.kept_because for one in plan):
        terminal_reporter().note("nothing was deleted; add --yes to delete them")


SUBCOMMANDS = {str(command.name): command for command in (list_releases, fetch, find, rollback, retire)}


def retirement_summary(actions: Sequence[str], noun: str) -> str:
    """Return the first line of a `retire` command's output, given the action for each release or machine image."""
    kept = actions.count("kept")
    if kept == len(actions):
        return f"nothing to delete; keeping {counted(kept, noun)}"
    verb = "deleted" if "retired" in actions else "would delete"
    return f"{verb} {len(actions) - kept} of {counted(len(actions), noun)}"


def _print_rows(rows: Iterable[Sequence[object]]) -> None:
    """Print a table with control characters escaped, since its text comes from registries and advisories."""
    print_table([printable(str(value)) for value in row] for row in rows)


def _columns(release: "PastRelease") -> tuple[object, ...]:
    return release, f"{release.date:%Y-%m-%dT%H:%MZ}" if release.date else "no date"


def _state(release: "PastRelease") -> str:
    return "current" if release.is_current else "its image is gone" if release.is_gone else ""


def _remarks(release: "PastRelease", hit: "Hit") -> str:
    remarks = [_state(release), "inferred" if hit.inferred else "", hit.doubt and f"perhaps: {hit.doubt}"]
    return "; ".join(filter(None, remarks))


def _outcome(move: "TagMove", verb: str) -> str:
    if move.moves and move.target:
        return f"{verb} from {move.history.current_name} to {move.target.name}"
    return f"stays: {move.reason}"
