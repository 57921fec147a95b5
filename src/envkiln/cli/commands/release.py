import json
from functools import reduce
from pathlib import Path
from typing import TYPE_CHECKING

import click

from envkiln.base.errors import EnvkilnError, InputError, shown, suggest
from envkiln.base.formatting import counted, size_text
from envkiln.base.globs import names_cell
from envkiln.cli.common.history import SUBCOMMANDS
from envkiln.cli.common.options import (
    DEFAULT_RELEASE,
    complete_cell,
    file_option,
    input_layout_option,
    json_option,
)
from envkiln.cli.common.output import print_table
from envkiln.cli.common.progress import terminal_reporter
from envkiln.cli.common.subcommands import CellsOrSubcommand

if TYPE_CHECKING:
    from collections.abc import Sequence

    from envkiln.model.release import Release, ReleasedExport, ReleasedImage
    from envkiln.ship.publish.outdated import CellKey
    from envkiln.spec.cell import Cell


@click.command("release", cls=CellsOrSubcommand, subcommands=SUBCOMMANDS)
@file_option
@json_option
@input_layout_option
@click.argument("names", nargs=-1, metavar="[CELL]...", shell_complete=complete_cell)
@click.option(
    "--release",
    "paths",
    type=click.Path(path_type=Path),
    multiple=True,
    default=[DEFAULT_RELEASE],
    show_default=True,
    help="The release manifest. If you give several, they are merged, and later ones win.",
)
@click.option("--determined", is_flag=True, help="Print task_container_defaults for a Determined master.")
@click.option(
    "--registry",
    metavar="REGISTRY/PREFIX",
    help="The registry that Determined pulls from; by default, the first published to.",
)
@click.option("--prune", is_flag=True, help="Drop the entries of cells that are no longer in the matrix.")
def command(
    file: Path,
    layout: Path,
    names: tuple[str, ...],
    paths: tuple[Path, ...],
    determined: bool,
    registry: str | None,
    prune: bool,
    as_json: bool,
) -> None:
    """Show, search, roll back or retire what you have published.

    On its own, it prints the release manifest, which is the file where `publish` records its images. The commands below
    read the history of releases from the registry.
    """
    import yaml

    from envkiln.model.release import Release, read_release, release_text
    from envkiln.ship.publish.determined import task_container_defaults
    from envkiln.ship.publish.names import parse_registry_prefix

    if registry and not determined:
        raise InputError("--registry only works with --determined", hint="add --determined, or leave --registry out")
    if prune and names:
        raise InputError(
            "--prune takes no cells", hint="leave the cells out; --prune drops every cell that the matrix lacks"
        )
    manifests = {path: read_release(path) for path in paths}
    if prune:
        manifests = {path: _pruned(path, file) for path in manifests}
    release = _only(names, reduce(Release.updated, (manifests[path] for path in paths)))
    removed = _warn_of_removed_cells(release, manifests, file)
    remarks = _export_remarks(release, layout)
    if determined:
        defaults = task_container_defaults(release.images, str(parse_registry_prefix(registry)) if registry else "")
        click.echo(json.dumps(defaults, indent=2) if as_json else yaml.safe_dump(defaults).rstrip())
    elif as_json:
        # The JSON output is a release manifest, which has no field for remarks, so they become warnings.
        for export, remark in remarks.items():
            terminal_reporter().warn(f"{export.location}: {remark}")
        click.echo(release_text(release), nl=False)
    else:
        click.echo(_summary(release, paths))
        _print(release, dict.fromkeys(removed, "no longer in the matrix"), remarks)


def _summary(release: "Release", paths: "Sequence[Path]") -> str:
    parts = {"image": release.images, "exported file": release.exports, "machine image": release.machine_images}
    contents = ", ".join(counted(len(entries), noun) for noun, entries in parts.items() if entries)
    where = (f"release {release.version} in " if release.version else "") + " and ".join(map(shown, paths))
    return f"{where}: {contents or 'nothing is published or exported yet'}"


def _print(release: "Release", cell_remarks: "dict[CellKey, str]", remarks: "dict[ReleasedExport, str]") -> None:
    def remark_on(entry: "ReleasedImage | ReleasedExport", *others: str | None) -> str:
        untested = "not tested" if entry.tested is False else None
        return "; ".join(filter(None, [*others, cell_remarks.get((entry.cell, entry.platform)), untested]))

    print_table(
        (image.cell, image.platform, size_text(image.size), at, remark_on(image))
        for image in release.images
        for at in image.references
    )
    rows = []
    for export in release.exports:
        remark = remark_on(export, remarks.get(export))
        rows.append((export.cell, export.platform, size_text(export.size), export.location, remark))
    print_table(rows)
    print_table((image.name, image.cloud, image.region, image.id) for image in release.machine_images)


def _export_remarks(release: "Release", layout: Path) -> "dict[ReleasedExport, str]":
    from envkiln.image.layout import Layout
    from envkiln.ship.publish.outdated import export_remark

    return {export: remark for export in release.exports if (remark := export_remark(export, release, Layout(layout)))}


def _warn_of_removed_cells(release: "Release", manifests: "dict[Path, Release]", matrix: Path) -> "list[CellKey]":
    """Warn about each cell of the release that is no longer in the matrix, and return those cells.

    A release manifest is often read outside its project, so a missing matrix is not an error.
    """
    from envkiln.ship.publish.outdated import removal_warning, removed_cells

    reporter = terminal_reporter()
    if not matrix.exists():
        return []
    try:
        cells = _cells_of(matrix)
    except EnvkilnError as error:
        reporter.warn(f"the matrix can't be read, so the release was not checked for removed cells: {error.cause}")
        return []
    removed = removed_cells(release, cells, matrix)
    for path, manifest in manifests.items():
        for cell in (cell for cell in removed_cells(manifest, cells, matrix) if cell in removed):
            reporter.warn(removal_warning(cell, path, matrix))
    return removed


def _pruned(path: Path, matrix: Path) -> "Release":
    from envkiln.model.release import edit_release
    from envkiln.ship.publish.outdated import removed_cells, without_cells

    cells = _cells_of(matrix)

    def prune(release: "Release") -> "Release":
        for name, platform in (removed := removed_cells(release, cells, matrix, must_know=True)):
            terminal_reporter().note(f"dropped {name} for {platform} from {shown(path)}")
        if not removed:
            terminal_reporter().note(f"nothing to prune: every cell in {shown(path)} is still in a matrix")
        return without_cells(release, removed)

    return edit_release(path, prune)


def _cells_of(matrix: Path) -> "Sequence[Cell]":
    from envkiln.lock.locks import open_matrix

    return open_matrix(matrix)[0].cells


def _only(names: tuple[str, ...], release: "Release") -> "Release":
    if not names:
        return release
    known, chosen = {image.cell for image in release.images} | {export.cell for export in release.exports}, set()
    for name in names:
        if not (cells := {cell for cell in known if names_cell(name, cell)}):
            raise InputError(f"no cell of the release matches '{name}'", hint=suggest(name, known))
        chosen |= cells
    images = tuple(image for image in release.images if image.cell in chosen)
    exports = tuple(export for export in release.exports if export.cell in chosen)
    return release.model_copy(update={"images": images, "exports": exports, "machine_images": ()})
