"""Gives a matrix as it was at a git revision."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from envkiln.base.process import output_of
from envkiln.store.cache import Cache


@dataclass(frozen=True)
class Revision:
    root: Path
    tree: str

    @classmethod
    def named(cls, name: str, matrix: Path) -> Self:
        """Look the name up in the repository that holds the matrix. Raises `ProgramError` if git doesn't know it."""
        folder = matrix.resolve().parent
        root = Path(_git(folder if folder.is_dir() else Path.cwd(), "rev-parse", "--show-toplevel"))
        return cls(root, _git(root, "rev-parse", "--verify", "--end-of-options", f"{name}^{{tree}}"))

    @contextmanager
    def checked_out(self, matrix: Path, cache: Cache) -> Iterator[tuple[Path, Path]]:
        """Yield the root of a temporary copy, and the matrix's place in it. The revision may lack the matrix."""
        with cache.in_use(), cache.scratch() as scratch:
            copy = scratch / "tree"
            # A spec may name any file of the repository. An index of our own leaves the user's alone.
            for words in (["read-tree", self.tree], ["checkout-index", "--all", f"--prefix={copy}/"]):
                _git(self.root, *words, index=scratch / "index")
            yield copy, copy / os.path.relpath(matrix.resolve().parent, self.root) / matrix.name


def _git(folder: Path, *words: str, index: Path | None = None) -> str:
    # A CI job may be unable to fetch an earlier version of a large file. Its pointer then counts as a change.
    env = {"GIT_LFS_SKIP_DOWNLOAD_ERRORS": "1"} | ({"GIT_INDEX_FILE": str(index)} if index else {})
    return output_of(["git", "-c", "core.sparseCheckout=false", *words], cwd=folder, env=env).strip()
