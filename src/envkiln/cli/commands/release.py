import json
from fnmatch import fnmatchcase
from functools import reduce
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from envkiln.cli.options import complete_cell, file_option, json_option
from envkiln.cli.output import print_table, size_text
from envkiln.errors import InputError, suggest

if TYPE_CHECKING:
    from envkiln.publish.release import Release


@click.command("release")
@file_option
@json_option
@click.argument("names", nargs=-1, metavar="[CELL]...", shell_complete=complete_cell)
@click.option(
    "--release",
    "paths",
    type=click.Path(path_type=Path),
    multiple=True,
    default=[Path("build/release.json")],
    show_default=True,
    help="The release manifest. Several are joined, and later ones win.",
)
@click.option("--determined", is_flag=True, help="Print task_container_defaults for a Determined master.")
@click.option("--registry", metavar="REGISTRY/PREFIX", help="Which copy Determined pulls; the first by default.")
def command(
    names: tuple[str, ...], paths: tuple[Path, ...], determined: bool, registry: str | None, as_json: bool, **_: Any
) -> None:
    """Show what was published, or join the release manifests of several jobs."""
    import yaml

    from envkiln.publish.destination import parse_destination
    from envkiln.publish.determined import task_container_defaults
    from envkiln.publish.release import Release, read_release, release_text

    if registry and not determined:
        raise InputError("--registry goes with --determined", hint="give both, or neither")
    release = _only(names, reduce(Release.updated, map(read_release, paths)))
    if determined:
        defaults = task_container_defaults(release.images, str(parse_destination(registry)) if registry else "")
        click.echo(json.dumps(defaults, indent=2) if as_json else yaml.safe_dump(defaults).rstrip())
    elif as_json:
        click.echo(release_text(release), nl=False)
    else:
        print_table(
            (each.cell, each.platform, size_text(each.size), at) for each in release.images for at in each.references
        )
        print_table((each.cell, each.platform, size_text(each.size), each.location) for each in release.exports)
        print_table((each.name, each.cloud, each.region, each.id) for each in release.machine_images)


def _only(names: tuple[str, ...], release: "Release") -> "Release":
    if not names:
        return release
    known, chosen = {each.cell for each in release.images} | {each.cell for each in release.exports}, set()
    for name in names:
        if not (cells := {cell for cell in known if fnmatchcase(cell, name) or fnmatchcase(cell, f"{name}:*")}):
            raise InputError(f"no cell of the release matches '{name}'", hint=suggest(name, known))
        chosen |= cells
    images = tuple(each for each in release.images if each.cell in chosen)
    exports = tuple(each for each in release.exports if each.cell in chosen)
    return release.model_copy(update={"images": images, "exports": exports, "machine_images": ()})
