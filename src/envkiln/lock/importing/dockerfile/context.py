"""Finds which files of the build context Docker would copy, and the patterns that make envkiln copy the same ones."""

import glob
import os
import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from e2b_dockerfile_utils import PatternMatcher

from envkiln.base.beside import has_only_envkilns_files
from envkiln.base.errors import InputError, Origin
from envkiln.lock.importing.dockerfile.drafting.naming import pattern_for
from envkiln.model.editions import editions, newest_edition
from envkiln.spec.copying.folder import CopiedFolder, Copy
from envkiln.spec.copying.patterns import Patterns
from envkiln.spec.language.document import Text, read_text

_HOLDS_DOCKERFILES = re.compile(r"(?i)\.?(docker(files?)?|devcontainer|containers?|deploy(ment)?|ci)")


def likeliest_context(dockerfile: Path, sources: Sequence[str]) -> Path:
    """Guess the build context: the Dockerfile's folder, or the parent folder in which the most COPY `sources` exist."""
    own = Path(os.path.abspath(dockerfile)).parent
    top = next((folder for folder in (own, *own.parents) if (folder / ".git").exists()), Path.cwd())
    folders = [own, *(folder for folder in own.parents if folder.is_relative_to(top))]
    is_apart = any(_HOLDS_DOCKERFILES.fullmatch(folder.name) for folder in folders[:-1])

    def found(folder: Path) -> tuple[int, bool]:
        count = sum(bool(glob.glob(source.lstrip("/"), root_dir=folder, include_hidden=True)) for source in sources)
        return count, is_apart and folder == top and "." in map(posixpath.normpath, sources)

    return max(folders, key=found)


@dataclass
class FolderChoice:
    include: list[str]
    exclude: list[str]
    leaves: dict[str, Path]
    withheld: list[str]
    """The paths, such as credentials, that Docker would copy but envkiln leaves out by default."""


@dataclass
class BuildContext:
    folder: Path
    dockerfile: Path
    matrix: Path
    _choices: dict[tuple[Path, tuple[str, ...]], FolderChoice] = field(default_factory=dict)

    def __post_init__(self) -> None:
        own = self.dockerfile.with_name(f"{self.dockerfile.name}.dockerignore")
        path = own if own.is_file() else self.folder / ".dockerignore"
        try:
            self._ignored = PatternMatcher(read_text(path).splitlines() if path.is_file() else [])
        except ValueError as error:
            raise InputError(str(error), hint="fix the pattern; Docker rejects it too", origin=Origin(path)) from None

    def path(self, source: str) -> Path:
        """Return the host path of a COPY source. As in Docker, `..` can't lead out of the context."""
        return self.folder / posixpath.normpath(f"/{source}").lstrip("/")

    def is_ignored(self, host: Path) -> bool:
        path = os.path.relpath(host, self.folder)
        return (
            path != "." and self._ignored.matches(path) and not (host.is_dir() and self._ignored.may_match_under(path))
        )

    def matches(self, pattern: str) -> list[Path]:
        relative = os.path.relpath(self.path(pattern), self.folder).replace("[^", "[!")
        found = (self.folder / path for path in glob.glob(relative, root_dir=self.folder, include_hidden=True))
        return sorted(host for host in found if not self.is_ignored(host) and host.name != ".git")

    def is_a_credential(self, host: Path) -> bool:
        rules = editions()[newest_edition()].copying
        return bool(rules) and Patterns.of_git(rules.credentials.names if rules else ()).matches(
            host.name, host.is_dir()
        )

    def matrix_folder_in(self, host: Path) -> list[str]:
        """Return the `exclude` pattern for the matrix's folder, if it is below `host` and has only envkiln's files.

        If that folder were copied, every edit of fleet.yaml or scan.yaml would make the image stale.
        """
        folder = self.matrix.parent
        if host not in folder.parents or self.is_ignored(folder) or not has_only_envkilns_files(self.matrix):
            return []
        return [pattern_for(str(folder.relative_to(host)))]

    def choose_from(self, host: Path, excluded: Sequence[str] = ()) -> FolderChoice:
        """Return the files that Docker would copy from the folder `host`, and the patterns that select them in envkiln.

        `excluded` contains the patterns of COPY's `--exclude` option.
        """
        if (key := (host, tuple(excluded))) not in self._choices:
            self._choices[key] = self._choice(host, PatternMatcher([*excluded]))
        return self._choices[key]

    def _choice(self, host: Path, excluded: PatternMatcher) -> FolderChoice:
        def is_unwanted(path: str) -> bool:
            return self.is_ignored(host / path) or excluded.matches(path.rstrip("/"))

        def read(include: list[str]) -> Copy:
            return CopiedFolder(Text(str(host), Origin(self.matrix)), editions()[newest_edition()], (), include).copy

        copy = read([])
        ignored = [path for path, reason in copy.left_out.items() if reason == "ignored" and not is_unwanted(path)]
        if include := sorted(map(pattern_for, ignored)):
            copy = read(include)
        unwanted = {path for path in copy.tree if is_unwanted(path)}
        exclude = sorted(pattern_for(path) for path in unwanted if posixpath.dirname(path) not in unwanted)
        occupied = {posixpath.dirname(path) for path in copy.tree}
        leaves = {path: host / path for path in copy.tree if path not in occupied and path not in unwanted}
        reasons = ("credentials", "environments and caches")
        withheld = [path for path, reason in copy.left_out.items() if reason in reasons and not is_unwanted(path)]
        withheld += [".git/"] if (host / ".git").exists() and not is_unwanted(".git") else []
        return FolderChoice(include, exclude, leaves, sorted(withheld))
