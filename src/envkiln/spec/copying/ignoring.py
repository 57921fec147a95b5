"""Applies a repository's .gitignore and .dockerignore files.

We don't ask git itself. Its global excludes and .git/info/exclude differ between a laptop and CI, and a CI job may have
no git at all.
"""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, Self

from envkiln.base import shipped
from envkiln.spec.copying.patterns import NO_MATCH, Patterns

GITIGNORE, DOCKERIGNORE = ".gitignore", ".dockerignore"


class _IgnoreFile(NamedTuple):
    patterns: Patterns
    prefix: str = ""
    """The path from the ignore file's folder to the folder that is being read, such as `src/data/`."""
    decided_by: int = NO_MATCH
    """The index of the ignore file's last pattern that matched the current path or a folder above it.

    In a .dockerignore file, that pattern applies to everything below until a later pattern matches.
    """

    @property
    def ignores_all(self) -> bool:
        """Return whether this .dockerignore file ignores everything in the folder that is being read.

        Docker, unlike git, lets a later `!` line include a file inside an ignored folder.
        """
        patterns = self.patterns
        return patterns.selects(self.decided_by) and not patterns.may_match_below(self.prefix[:-1], negated=True)

    @property
    def passes_it_over(self) -> bool:
        return self.ignores_all and self.patterns.matches_everything(self.decided_by)


@dataclass(frozen=True)
class Ignoring:
    """The .gitignore and .dockerignore rules in effect at one path, while a folder is being read for copying."""

    git: tuple[_IgnoreFile, ...] = ()
    """The .gitignore files that apply. The nearest comes first, because it takes precedence."""
    docker: tuple[_IgnoreFile, ...] = ()
    by_git: bool = False
    reads_files: bool = True

    @property
    def is_ignored(self) -> bool:
        return self.by_git or any(file.patterns.selects(file.decided_by) for file in self.docker)

    @property
    def is_all_ignored(self) -> bool:
        return self.by_git or any(file.ignores_all for file in self.docker)

    def at(self, name: str, is_folder: bool) -> Self:
        """Return the .gitignore and .dockerignore rules as they apply to the file or subfolder called `name`."""
        matches = ((file.patterns, file.patterns.last_match(file.prefix + name, is_folder)) for file in self.git)
        by_git = self.by_git or next((lines.selects(number) for lines, number in matches if number != NO_MATCH), False)
        git = tuple(_IgnoreFile(lines, f"{prefix}{name}/") for lines, prefix, _ in self.git) if is_folder else ()
        docker = tuple(
            _IgnoreFile(lines, f"{prefix}{name}/", max(above, lines.last_match(prefix + name, is_folder)))
            for lines, prefix, above in self.docker
        )
        return type(self)(git, docker, by_git, self.reads_files)

    def inside(self, folder: str | Path, *, is_a_context: bool = False) -> Self:
        """Return these ignore rules with the .gitignore and .dockerignore files in `folder` added.

        As in Docker, a .dockerignore file is read only at the top of a build context.
        """
        if not self.reads_files:
            return self
        git = [_IgnoreFile(Patterns.of_git(lines))] if (lines := _lines(f"{folder}/{GITIGNORE}")) else []
        lines = _lines(f"{folder}/{DOCKERIGNORE}") if is_a_context else []
        docker = [_IgnoreFile(Patterns.of_docker(lines))] if lines else []
        return replace(self, git=(*git, *self.git), docker=(*docker, *self.docker))


def ignoring_at(top: Path, named_in: Path) -> tuple[Ignoring, list[str]]:
    """Return the .gitignore and .dockerignore rules in effect inside `top`, a folder to copy into an image.

    Also return the paths of the ignore files that could affect those rules. `named_in` is the matrix or feature file
    that names the folder.
    """
    top, nothing = top.resolve(), Ignoring(reads_files=False)
    if top.is_relative_to(shipped.EDITIONS.resolve()):
        return nothing, []
    root = _root(top, named_in.resolve())
    folders = [folder for folder in (*reversed(top.parents), top) if folder.is_relative_to(root)]
    state = Ignoring()
    for folder in folders:
        state = state if folder == root else state.at(folder.name, is_folder=True)
        # An ignored clone of another repository still has its own rules.
        state = Ignoring() if state.is_all_ignored and _is_a_repository(folder) else state
        state = state.inside(folder, is_a_context=True)
    read = [f"{folder}/{name}" for folder in folders for name in (GITIGNORE, DOCKERIGNORE)]
    # A .dockerignore that starts with `*` lists what some Dockerfile needs, and says nothing of this folder.
    state = replace(state, docker=tuple(file for file in state.docker if not file.passes_it_over))
    return nothing if state.is_all_ignored else state, read


def _root(top: Path, named_in: Path) -> Path:
    """Return the top folder whose ignore files apply to `top`, which is normally the repository's root.

    An unpacked archive of a repository has no .git but must give the same image. In that case the root is inferred from
    the matrix's location.
    """
    own = next(filter(_is_a_repository, named_in.parents), None)
    own = own or next((one.parent for one in named_in.parents[:2] if one.name == "environments"), named_in.parent)
    return own if top.is_relative_to(own) else next(filter(_is_a_repository, (top, *top.parents)), top)


def _is_a_repository(folder: Path) -> bool:
    return os.path.lexists(folder / ".git")


def _lines(path: str) -> list[str]:
    return Path(path).read_text("utf-8-sig", "surrogateescape").split("\n") if os.path.isfile(path) else []
