"""Exports one cell's lock, and decides where each export goes."""

import re
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from envkiln.base.atomic import write_atomically
from envkiln.base.errors import InputError, shown, suggest
from envkiln.base.plugins import plugin, plugin_names
from envkiln.base.progress import Reporter
from envkiln.model.lock import Lock
from envkiln.ship.lock_export.context import LockExport
from envkiln.spec.cell import Cell
from envkiln.store.cache import Cache
from envkiln.store.fetch.fetcher import fetcher_for

_FORMATS = "envkiln.ship.lock_export.formats"


class ExportedLock(NamedTuple):
    text: str
    warnings: list[str]
    """The ways in which the exported file differs from the image."""


def export_lock(cell: Cell, lock: Lock, format: str, to: Path | None, cache: Cache, reporter: Reporter) -> ExportedLock:
    writer = _format_named(format)
    if to:
        _require_usable(to, writer, cell)
    export = LockExport(cell, lock, fetcher_for(cell, cache, reporter, lock), to.parent if to else Path())
    if cell.spec.slim:
        export.warn("the cell is `slim`, but this file installs whole packages, including those that the image omits")
    export.warn_of([*dict.fromkeys(model.repo for model in lock.all_models)], "the export leaves out the cell's models")
    export.warn_of(
        [file.path for file in lock.all_downloads], "the export leaves out the files that the cell downloads"
    )
    with cache.in_use():
        text = writer.text(export)
    if to and to.exists() and not to.is_file():  # Such as /dev/stdout, which must not be replaced.
        to.write_text(text)
    elif to:
        write_atomically(to.resolve(), text.encode())
    return ExportedLock(text, export.warnings)


def export_paths(cells: Sequence[Cell], format: str, to: str | None) -> list[Path | None]:
    """Return the output path for each cell, or None for stdout."""
    writer = _format_named(format)
    if to is None or to == "-":
        if len(cells) > 1:
            hint = f"name one, as in `envkiln lock {cells[0].name} --platform {cells[0].platform} --export {format}`"
            raise InputError(
                f"{len(cells)} cells are selected, and only one can be printed", hint=f"{hint}, or give --to FOLDER/"
            )
        return [None] * len(cells)
    place = Path(to)
    is_folder = to.endswith("/") or place.is_dir()
    if len(cells) > 1 and not is_folder and (place.suffix or place.exists()):
        raise InputError(f"{len(cells)} cells can't go into one file", hint="choose one, or give --to FOLDER/")
    if len(cells) > 1:
        paths = [place / f"{cell.name.replace(':', '/')}.{cell.platform.architecture}" / writer.FILE for cell in cells]
    else:
        paths = [place / writer.FILE if is_folder else place] * len(cells)
    for cell, path in zip(cells, paths, strict=True):
        _require_usable(path, writer, cell)
    return [*paths]


def _format_named(name: str) -> ModuleType:
    if name not in (known := plugin_names(_FORMATS)):
        raise InputError(f"unknown format '{name}'", hint=suggest(name, known))
    return plugin(_FORMATS, name)


def _require_usable(path: Path, writer: ModuleType, cell: Cell) -> None:
    if not re.fullmatch(writer.NAME_PATTERN, path.name):
        raise InputError(f"installers won't read this format from {path.name}", hint=f"name the file {writer.FILE}")
    if path.resolve() in {read.resolve() for read in (*cell.spec.local_paths, cell.environment.origin.file)}:
        raise InputError(
            f"the export would overwrite {shown(path)}, an input of {cell.name}", hint="export to another file"
        )
