"""Finds the locks and images of cells that are no longer in the matrix."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from envkiln.base.errors import EnvkilnError, InputError, shown
from envkiln.base.platforms import PLATFORMS
from envkiln.base.process import output_of
from envkiln.image.layout import Layout
from envkiln.lock.locks import Locks
from envkiln.lock.neighbours import cells_beside
from envkiln.model.release import parent_images
from envkiln.spec.cell import Cell
from envkiln.spec.matrix import Matrix


class Leftovers(NamedTuple):
    locks: list[Path]
    images: list[str]
    doubt: InputError | None = None
    """The error that prevented finding out what other cells use. If it is set, nothing is reported as left over."""

    def notices(self) -> list[str]:
        things = [*(f"the lock {shown(path)}" for path in self.locks), *(f"the image {name}" for name in self.images)]
        return [f"{thing} belongs to no cell of the matrix; `envkiln prune` removes it" for thing in things]

    def remove(self, layout: Layout) -> None:
        for name in self.images:
            layout.remove(name)
        for path in self.locks:
            path.unlink()
            with suppress(OSError):
                path.parent.rmdir()


def leftovers(matrix: Matrix, locks: Locks, layout: Layout) -> Leftovers:
    """Return the locks and images that no cell uses any more.

    Other matrices in the same folder are read too, since they share the folder of locks and may share the layout.
    """
    found = _unclaimed(matrix.cells, matrix.cells, locks, layout)
    if not any(found):
        return found
    try:
        known = [*matrix.cells, *cells_beside(matrix.path)]
        return _without_parents(_unclaimed(matrix.cells, known, locks, layout), known, locks, layout)
    except InputError as error:
        return Leftovers([], [], error)


def _unclaimed(own: list[Cell], known: list[Cell], locks: Locks, layout: Layout) -> Leftovers:
    found = {path for one in PLATFORMS.values() for path in locks.folder.glob(f"*/*.{one.architecture}.json")}
    claimed = {path.resolve() for cell in known for path in locks.paths(cell)}
    paths = sorted(path for path in found if path.resolve() not in claimed)
    environments = {*(cell.environment for cell in own), *(path.parent.name for path in paths)}
    names = set(layout.names()) - {cell.name for cell in known}
    return Leftovers(paths, sorted(name for name in names if name.partition(":")[0] in environments))


def _without_parents(found: Leftovers, known: Sequence[Cell], locks: Locks, layout: Layout) -> Leftovers:
    """Return `found` without the images and locks that a cell builds on, or that a YAML file of the project names."""
    if not any(found):
        return found
    pinned = {digest for lock in filter(None, map(locks.read, known)) for digest in parent_images(lock)}
    text = _yaml_text(locks.folder.parent)

    def is_used(name: str) -> bool:
        images = (layout.get(name, platform, may_lack=()) for platform in PLATFORMS)
        # If a layout has only one image, the folder's name alone can refer to that image.
        endings = [f":{name}", *([layout.path.name] if layout.names() == [name] else [])]
        is_named = any(re.search(rf"oci:\S*{re.escape(ending)}/?(?![\w.:/-])", text) for ending in endings)
        return is_named or any(image.digest in pinned for image in images if image)

    used = set(filter(is_used, found.images))
    # Keep the lock of any image that is kept, since the image can't be rebuilt without it.
    unused = (path for path in found.locks if f"{path.parent.name}:{path.name.rsplit('.', 2)[0]}" not in used)
    return Leftovers(
        [path for path in unused if f"{path.parent.name}/{path.name}" not in text],
        [name for name in found.images if name not in used],
    )


def _yaml_text(folder: Path) -> str:
    """Return the joined text of the YAML files in `folder`, its direct subfolders and its whole git repository."""
    paths = {*folder.glob("*.y*ml"), *folder.glob("*/*.y*ml")}
    with suppress(EnvkilnError):
        listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", "--", ":/*.yaml", ":/*.yml"]
        paths.update(folder / name for name in output_of(listing, cwd=folder).split("\0") if name)
    texts = []
    for path in filter(Path.is_file, paths):
        with suppress(OSError):
            texts.append(path.read_text(errors="replace"))
    return "\n".join(texts)
