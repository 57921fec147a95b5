"""Checks out a matrix as it was at a git revision."""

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
        """Look up a revision in the git repository that contains the matrix.

        Raise `ProgramError` if git doesn't know it.
        """
        folder = matrix.resolve().parent
        root = Path(_git(folder if folder.is_dir() else Path.cwd(), "rev-parse", "--show-toplevel"))
        return cls(root, _git(root, "rev-parse", "--verify", "--end-of-options", f"{name}^{{tree}}"))

    @contextmanager
    def checked_out(self, matrix: Path, cache: Cache) -> Iterator[tuple[Path, Path]]:
        """Yield the root of a temporary checkout, and the matrix's path in it.

        That path may not exist in the revision.
        """
        with cache.in_use(), cache.scratch() as scratch:
            copy = scratch / "tree"
            # A spec may name any file of the repository, so check out all of them. A separate index file leaves the
            # user's index unchanged.
            for words in (["read-tree", self.tree], ["checkout-index", "--all", f"--prefix={copy}/"]):
                _git(self.root, *words, index=scratch / "index")
            yield copy, copy / os.path.relpath(matrix.resolve().parent, self.root) / matrix.name


def _git(folder: Path, *words: str, index: Path | None = None) -> str:
    # A CI job may be unable to fetch an old version of a Git LFS file. Keep its pointer file, which then counts as a
    # change.
    env = {"GIT_LFS_SKIP_DOWNLOAD_ERRORS": "1"} | ({"GIT_INDEX_FILE": str(index)} if index else {})
    return output_of(["git", "-c", "core.sparseCheckout=false", *words], cwd=folder, env=env).strip()
