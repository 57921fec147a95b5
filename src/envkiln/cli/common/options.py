"""The options that commands share."""

import functools
from collections.abc import Callable
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import click

import envkiln
from envkiln.base.errors import EnvkilnError, InputError
from envkiln.base.platforms import PLATFORMS
from envkiln.store.remotes import Remotes

Command = Callable[..., None]

DEFAULT_MATRIX = Path("environments/matrix.yaml")
DEFAULT_LAYOUT = Path("build/oci")
DEFAULT_RELEASE = Path("build/release.json")

file_option = click.option(
    "-f", "--file", type=click.Path(path_type=Path), default=DEFAULT_MATRIX, show_default=True, help="The matrix file."
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
platform_option = click.option("--platform", type=click.Choice(list(PLATFORMS)), help="Take only this architecture.")
advisories_option = click.option(
    "--advisories",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="Read OSV's advisory zips from this folder, instead of downloading them.",
)
_allow_audit_errors_option = click.option(
    "--allow-audit-errors", is_flag=True, help="Continue even if `audit` finds errors. A secret is still refused."
)
insecure_option = click.option("--insecure", is_flag=True, help="Allow plain HTTP and unknown certificates.")
lazy_option = click.option(
    "--lazy",
    type=click.Choice(["v1", "v2", "none"]),
    is_flag=False,
    flag_value="v1",
    help="Add a SOCI index, so that jobs start before the pull ends.  [default: v1 if the fleet runs SOCI]",
)
cache_from_option = click.option(
    "--cache-from",
    metavar="REGISTRY/PREFIX",
    multiple=True,
    help="Also trust and reuse the layers published under this prefix.",
)


def gate_options(command: Command) -> Command:
    """Add the options of the gate, which checks an image before it is published or exported."""
    return _allow_audit_errors_option(advisories_option(command))


def _layout_option(*flags: str) -> Callable[[Command], Command]:
    path, words = click.Path(path_type=Path), "The OCI layout that holds built images."
    return click.option(*flags, "--layout", "layout", type=path, default=DEFAULT_LAYOUT, show_default=True, help=words)


layout_option = _layout_option("-o", "--output")
input_layout_option = _layout_option()
"""The --layout option without -o, for commands that write something other than the layout."""


def release_option(words: str) -> Callable[[Command], Command]:
    path = click.Path(path_type=Path, dir_okay=False)
    return click.option("--release", type=path, default=DEFAULT_RELEASE, show_default=True, help=words)


_REMOTE_OPTIONS = (
    click.option("--shared-cache", metavar="DIR", help="Share layers through a folder, s3://… or gs://…."),
    click.option("--shared-cache-read-only", is_flag=True, help="Read from the shared cache, but never write to it."),
    click.option("--vendor", metavar="DIR", help="Take inputs from what `envkiln vendor` wrote."),
    click.option("--offline", is_flag=True, help="Fetch nothing from mirrors, registries or git."),
)


def with_remotes(command: Command) -> Command:
    """Add the options of `Remotes`, which override its environment variables. Put this above `with_project`."""

    @functools.wraps(command)
    def wrapper(**others: Any) -> None:
        given = {field.name: others.pop(field.name) for field in fields(Remotes)}
        if "" in given.values():
            raise InputError("--shared-cache or --vendor is empty", hint="name a folder, s3://… or gs://…")
        remotes = replace(Remotes.from_environment(), **{name: value for name, value in given.items() if value})
        if given["shared_cache_read_only"] and not remotes.shared_cache:
            raise InputError("--shared-cache-read-only needs a shared cache", hint="give --shared-cache too")
        command(remotes=remotes, **others)

    return functools.reduce(lambda inner, option: option(inner), reversed(_REMOTE_OPTIONS), wrapper)


def with_project(command: Command) -> Command:
    """Add -f and --json, and pass `project` and `as_json` to the command. The project gets any --layout."""

    @functools.wraps(command)
    def wrapper(file: Path, layout: Path = DEFAULT_LAYOUT, remotes: Remotes | None = None, **others: Any) -> None:
        from envkiln.cli.common.progress import terminal_reporter
        from envkiln.project import Project

        command(project=Project(file, layout=layout, reporter=terminal_reporter(), remotes=remotes), **others)

    return file_option(json_option(wrapper))


def with_cells(command: Command, *, takes_images: bool = False) -> Command:
    """Add the options of `with_project` and those that choose cells, and pass `cells` to the command.

    With `takes_images`, also pass `images`: the arguments that name an image, each with the chosen architecture.
    """

    @click.argument("names", nargs=-1, metavar="[CELL]...", shell_complete=complete_cell)
    @click.option("--cuda", metavar="VERSION", help="Take only the cells with this CUDA version.")
    @click.option("--cpu", is_flag=True, help="Take only the cells without CUDA.")
    @click.option("--framework", metavar="NAME", help="Take only the cells with pytorch, tensorflow or jax.")
    @platform_option
    @functools.wraps(command)
    def wrapper(project: "envkiln.Project", names: tuple[str, ...], cuda: str | None, cpu: bool, **others: Any) -> None:
        from envkiln.spec.select import Selection

        if cpu and cuda is not None:
            raise InputError("no cell is both --cpu and --cuda", hint="give one of them")
        selection = Selection(names, "none" if cpu else cuda, others.pop("framework"), others.pop("platform"))
        if not takes_images:
            command(project=project, cells=project.cells(selection), **others)
            return
        from envkiln.image.local import is_local

        images = [name for name in names if "/" in name or is_local(name)]
        selection = replace(selection, names=tuple(name for name in names if name not in images))
        cells = project.cells(selection) if selection.names or not images else []
        command(project=project, cells=cells, images=[(name, selection.platform) for name in images], **others)

    return with_project(wrapper)


def complete_cell(context: click.Context, _: click.Parameter, typed: str) -> list[str]:
    from envkiln.project import Project

    try:
        cells = Project(context.params.get("file") or DEFAULT_MATRIX).cells()
    except EnvkilnError:
        return []
    return sorted({name for cell in cells for name in (cell.name, str(cell.environment)) if name.startswith(typed)})
