"""The git repository that contains a matrix."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from envkiln.base.errors import EnvkilnError, InputError, shown
from envkiln.base.process import output_of

_USUAL_MATRIX = Path("environments/matrix.yaml")


@dataclass(frozen=True)
class UserRepository:
    root: Path
    matrix: Path
    """The matrix's path, relative to the root."""

    @classmethod
    def holding(cls, matrix: Path) -> Self:
        """Return the repository that contains the matrix, which need not exist yet.

        Outside a git repository, the current folder is the root.
        """
        path, root = matrix.parent.resolve() / matrix.name, Path.cwd()
        with suppress(EnvkilnError):
            nearest = next(folder for folder in path.parents if folder.is_dir())
            root = Path(output_of(["git", "rev-parse", "--show-toplevel"], cwd=nearest).removesuffix("\n"))
        if not path.is_relative_to(root):
            hint = "run this in the repository that contains the matrix"
            raise InputError(f"{shown(matrix)} is neither in a git repository nor in this folder", hint=hint)
        return cls(root, path.relative_to(root))

    @property
    def kit_name(self) -> str:
        """Return the name for this matrix's workflows, branches and comment.

        Each matrix in a repository has its own.
        """
        if self.matrix == _USUAL_MATRIX:
            return "envkiln"
        # Escape non-ASCII characters by their code points, so that names in other scripts stay distinct.
        text = str(self.matrix.with_suffix("")).encode("ascii", "backslashreplace").decode()
        return "-".join(["envkiln", *re.findall(r"[a-z0-9_]+", text.lower())])

    @property
    def origin(self) -> str | None:
        return self._asked("remote", "get-url", "origin")

    @property
    def main_branch(self) -> str:
        if head := self._asked("symbolic-ref", "--short", "refs/remotes/origin/HEAD"):
            return head.removeprefix("origin/")
        current = self._asked("symbolic-ref", "--short", "HEAD")
        usual = (name for name in ("main", "master") if self._asked("rev-parse", "--verify", f"refs/heads/{name}"))
        return next(usual, current or "main")

    def git(self, *words: str, env: Mapping[str, str] | None = None, hint: str = "fix what git reports above") -> str:
        return output_of(["git", "--literal-pathspecs", *words], cwd=self.root, env=env, hint=hint).strip()

    def _asked(self, *words: str) -> str | None:
        with suppress(EnvkilnError):
            return self.git(*words)
        return None
