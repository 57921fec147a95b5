"""Finds the other matrices in a matrix's folder.

They share its locks, and by default its layout and release manifest.
"""

import re
from pathlib import Path

from envkiln.lock.locks import Locks, open_matrix
from envkiln.spec.cell import Cell
from envkiln.spec.language.document import read_text


def cells_beside(matrix: Path) -> list[Cell]:
    """Return the cells of the other matrices that share this matrix's locks.

    Raise `InputError` if one is unreadable.
    """
    # If the locks' folder is a link, it is also shared with the matrices beside its target.
    folders = {folder.resolve(): folder for folder in (Locks(matrix).folder.resolve().parent, matrix.parent)}
    paths = (path for folder in folders.values() for path in sorted(folder.glob("*.y*ml")) if path.is_file())
    others = (path for path in paths if not path.samefile(matrix))
    matrices = (path for path in others if re.search(r"""\benvironments["']?\s*:""", read_text(path)))
    return [cell for path in matrices for cell in open_matrix(path)[0].cells]
