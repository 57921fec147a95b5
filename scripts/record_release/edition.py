"""The hashes by which a test keeps a released edition's folder as it is."""

import stat
from pathlib import Path

from envkiln.base.hashing import file_sha256


def listing_of(folder: Path) -> str:
    """Return a line for each file, with its hash and whether it is executable, since both go into images."""
    files = sorted(path for path in folder.rglob("*") if not path.is_dir() and "__pycache__" not in path.parts)
    return "".join(
        f"{file_sha256(path)} {'x' if path.stat().st_mode & stat.S_IXUSR else '-'} {path.relative_to(folder)}\n"
        for path in files
    )
