"""Computes the rendered folder's files, compares them with the folder on disk, and writes them."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal

from envkiln.base.archives.entry import BadArchive, Tree, inside
from envkiln.base.archives.folder import read_file
from envkiln.base.atomic import replacing, write_atomically
from envkiln.base.errors import InputError, Origin, shown
from envkiln.judge.gate import Gate
from envkiln.lock.locks import Locks
from envkiln.model.editions import editions
from envkiln.model.lock import Lock
from envkiln.plan.plan import plan
from envkiln.ship.render.bake import bake_file
from envkiln.ship.render.context import Context, folder_of
from envkiln.ship.render.stages import BuildFileWriter
from envkiln.ship.render.syntax import definition, dockerfile
from envkiln.spec.cell import Cell
from envkiln.spec.downloads import wanted_models
from envkiln.spec.local_inputs import LocalInputs, read_local_inputs
from envkiln.spec.pip_sources import source_of
from envkiln.store.cache import Cache

FileState = Literal["missing", "changed", "obsolete"]

_LISTING = ".rendered"
"""The file that lists the files that envkiln wrote, and so may replace or remove."""
_SCRIPTS = Path(__file__).parent / "scripts"
_BUILD_INSTEAD = "name only the other cells, and build this one with `envkiln build`"


def render(
    cells: Sequence[Cell], folder: Path, *, check: bool, all_cells: Sequence[Cell], locks: Locks, gate: Gate
) -> tuple[list[Cell], dict[str, FileState]]:
    """Write the folder, or with `check` only compare it. Return its cells and the files that differed.

    Cells that the folder already has are rendered too.
    """
    chosen = [cell for cell in all_cells if cell in cells or f"{folder_of(cell)}/Dockerfile" in _listed(folder)]
    current = {cell: locks.current(cell) for cell in chosen}
    local = {cell: read_local_inputs(cell, lock) for cell, lock in current.items()}
    tree = _rendered(current, local, gate.cache)
    if not check:
        for line in sorted({copied.summary for one in local.values() for copied in one.copies} - {""}):
            gate.reporter.note(line)
        gate.for_recipes({cell: one.files for cell, one in local.items()}, tree)
    return chosen, _differences(folder, tree) if check else _write(folder, tree)


def _rendered(locks: Mapping[Cell, Lock], local: Mapping[Cell, LocalInputs], cache: Cache) -> Tree:
    context = Context()
    for cell, lock in locks.items():
        if cell.extends and cell.inherits_layers:
            hint = "name only the other cells, or extend the parent's lock file instead"
            raise cell.error(
                "builds on another cell's layers, which `render` can't write", hint=hint, at=cell.extends.named
            )
        if cell.spec.slim:
            raise cell.error("is `slim`, which `render` can't write", hint=_BUILD_INSTEAD)
        for line in (*(model.repo for model in wanted_models(cell)), *cell.spec.downloads):
            raise cell.error(f"downloads {line}, which `render` can't write", hint=_BUILD_INSTEAD, at=line)
        for named in cell.spec.certificates:
            raise cell.error("has `certificates`, which `render` can't write", hint=_BUILD_INSTEAD, at=named)
        recipes = plan(cell, lock, local[cell])
        build_file = BuildFileWriter(cell, lock, recipes, local[cell], context, cache).build_file()
        context.add(f"{folder_of(cell)}/Dockerfile", dockerfile(build_file))
        context.add(f"{folder_of(cell)}/Apptainer.def", definition(build_file))
    for script in [*_SCRIPTS.glob("*.sh"), *_SCRIPTS.glob("*.py")]:
        context.add(f"scripts/{script.name}", script.read_text())
    builders = {source_of(cell, source)[1].builder for cell, lock in locks.items() for source in lock.sources}
    # Add the `package` builder only if it is used, so that folders rendered before it existed stay current.
    edition = editions()[max((cell.edition for cell in locks), default=1)]
    scripts = {path.stem: path for folder in edition.paths("builders") for path in folder.glob("*.sh")}
    for script in (path for name, path in scripts.items() if name != "package" or name in builders):
        # During an Apptainer build /tmp is the host's, so the scripts use /build/tmp instead.
        context.add(f"scripts/builders/{script.name}", script.read_text().replace("/tmp/", "/build/tmp/"))
    context.add("docker-bake.hcl", bake_file(list(locks)))
    context.add(".gitattributes", "* -text linguist-generated\n")
    return dict(sorted(context.tree.items()))


def _differences(folder: Path, tree: Tree) -> dict[str, FileState]:
    found: dict[str, FileState] = {}
    for path, wanted in tree.items():
        if not (folder / path).is_file():
            found[path] = "missing"
        elif (there := read_file(folder / path)).mode != wanted.mode or there.read() != wanted.read():
            found[path] = "changed"
    return found | {path: "obsolete" for path in sorted(_listed(folder) - tree.keys()) if (folder / path).is_file()}


def _write(folder: Path, tree: Tree) -> dict[str, FileState]:
    """Write the files that differ, and return them. Raise instead of overwriting a file that envkiln didn't write."""
    found, ours = _differences(folder, tree), _listed(folder)
    for path in found.keys() - ours:
        if (folder / path).is_file():
            cause = f"{shown(folder / path)} is in the way, and envkiln didn't write it"
            raise InputError(cause, hint="move it away, or name another folder with --output")
    # List the new files first, so that after a kill the next run still recognises them as its own.
    _write_listing(folder, ours | tree.keys())
    for path in (path for path, difference in found.items() if difference == "obsolete"):
        (folder / path).unlink()
        with suppress(OSError):
            os.removedirs((folder / path).parent)
    for path in found.keys() & tree.keys():
        with replacing(folder / path) as draft:
            draft.write_bytes(tree[path].read())
            draft.chmod(tree[path].mode)
    _write_listing(folder, set(tree))
    return found


def _write_listing(folder: Path, paths: set[str]) -> None:
    write_atomically(folder / _LISTING, b"".join(os.fsencode(path) + b"\n" for path in sorted(paths)))


def _listed(folder: Path) -> set[str]:
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{shown(folder)} is not a folder", hint="name another with --output")
    listing = folder / _LISTING
    try:
        return {inside(os.fsdecode(line)) for line in listing.read_bytes().splitlines()} if listing.exists() else set()
    except BadArchive as error:
        raise InputError(f"the list {error}", hint="restore it from version control", origin=Origin(listing)) from None
