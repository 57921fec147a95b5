"""What cells that are gone from a matrix have left behind."""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from envkiln.base.errors import InputError, shown
from envkiln.image.layout import Layout
from envkiln.lock.locks import Locks, open_matrix
from envkiln.spec.cell import Cell
from envkiln.spec.language.document import read_text
from envkiln.spec.matrix import Matrix


class Leftovers(NamedTuple):
    locks: list[Path]
    images: list[str]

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
    """Matrices in one folder share their locks' folder, and any may share a layout."""
    found = _unclaimed(matrix.cells, matrix.cells, locks, layout)
    if not any(found):
        return found
    try:
        return _unclaimed(matrix.cells, [*matrix.cells, *_cells_beside(matrix.path)], locks, layout)
    except InputError:
        return Leftovers([], [])


def _unclaimed(own: list[Cell], known: list[Cell], locks: Locks, layout: Layout) -> Leftovers:
    paths = sorted(set(locks.folder.glob("*/*.json")) - {path for cell in known for path in locks.paths(cell)})
    environments = {*(cell.environment for cell in own), *(path.parent.name for path in paths)}
    names = set(layout.names()) - {cell.name for cell in known}
    return Leftovers(paths, sorted(name for name in names if name.partition(":")[0] in environments))


def _cells_beside(matrix: Path) -> list[Cell]:
    others = (path for path in matrix.parent.glob("*.y*ml") if not path.samefile(matrix))
    return [cell for path in others if "environments:" in read_text(path) for cell in open_matrix(path)[0].cells]
