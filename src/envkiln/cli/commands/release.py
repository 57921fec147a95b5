import json
from fnmatch import fnmatchcase
from functools import reduce
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from envkiln.base.errors import InputError, suggest
from envkiln.base.formatting import size_text
from envkiln.cli.common.options import complete_cell, file_option, json_option
from envkiln.cli.common.output import print_table

if TYPE_CHECKING:
    from envkiln.model.release import Release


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

    from envkiln.model.release import Release, read_release, release_text
    from envkiln.ship.publish.determined import task_container_defaults
    from envkiln.ship.publish.names import parse_registry_prefix

    if registry and not determined:
        raise InputError("--registry goes with --determined", hint="give both, or neither")
    release = _only(names, reduce(Release.updated, map(read_release, paths)))
    if determined:
        defaults = task_container_defaults(release.images, str(parse_registry_prefix(registry)) if registry else "")
        click.echo(json.dumps(defaults, indent=2) if as_json else yaml.safe_dump(defaults).rstrip())
    elif as_json:
        click.echo(release_text(release), nl=False)
    else:
        print_table(
            (image.cell, image.platform, size_text(image.size), at)
            for image in release.images
            for at in image.references
        )
        print_table(
            (export.cell, export.platform, size_text(export.size), export.location) for export in release.exports
        )
        print_table((image.name, image.cloud, image.region, image.id) for image in release.machine_images)


def _only(names: tuple[str, ...], release: "Release") -> "Release":
    if not names:
        return release
    known, chosen = {image.cell for image in release.images} | {export.cell for export in release.exports}, set()
    for name in names:
        if not (cells := {cell for cell in known if fnmatchcase(cell, name) or fnmatchcase(cell, f"{name}:*")}):
            raise InputError(f"no cell of the release matches '{name}'", hint=suggest(name, known))
        chosen |= cells
    images = tuple(image for image in release.images if image.cell in chosen)
    exports = tuple(export for export in release.exports if export.cell in chosen)
    return release.model_copy(update={"images": images, "exports": exports, "machine_images": ()})
