"""Asks the history of a checkout on this host for dates and tags.

A checkout may be somebody else's, and its settings can name programs: filters, a file monitor, a signature checker, a
command that fetches missing objects. So only commands that read committed objects are used, and none may fetch.
"""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, date, datetime
from pathlib import Path
from typing import NamedTuple, Self

from envkiln.base.errors import EnvkilnError
from envkiln.base.log import log
from envkiln.base.process import output_of
from envkiln.spec.language.requirements import version_or_none

_VARIABLES: dict[str, str | None] = {
    "GIT_ALLOW_PROTOCOL": "none",
    "GIT_NO_LAZY_FETCH": "1",
    "GIT_LITERAL_PATHSPECS": "1",
    "GIT_OPTIONAL_LOCKS": "0",
    # A git hook that runs envkiln has these set to its own repository.
    **dict.fromkeys(("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR")),
}
_VERSION_TAG = re.compile(r"(?P<prefix>.*?[-_/])??[vV]?\.?(?P<version>\d+(\.\d+)+.*|\d+)")


class Commit(NamedTuple):
    id: str
    day: date
    """When it was written. A rebase or an export commits it again later."""


class Description(NamedTuple):
    """Where a commit stands, as `git describe` tells it."""

    tag: str | None
    """The version in the nearest tag that has one."""
    distance: int
    commit: str


@dataclass(frozen=True)
class GitHistory:
    top: Path
    """The top of a checkout, or a bare repository."""

    @classmethod
    def holding(cls, path: Path) -> Self | None:
        """Return the checkout whose HEAD has this file. It is None too if git is absent or won't read the checkout."""
        top = cls(path.resolve().parent)._ask("rev-parse", "--show-toplevel").removesuffix("\n")
        history = cls(Path(top))
        return history if top and history._ask("rev-parse", "--verify", history._object(path)) else None

    def last_commits(self, paths: Iterable[Path], count: int) -> list[Commit]:
        """Return the newest commits that changed any of these files."""
        inside = [os.path.relpath(path, self.top) for path in map(Path.resolve, paths) if path.is_relative_to(self.top)]
        listing = self._ask("rev-list", f"--max-count={count}", "--format=%H %at %ct", "HEAD", "--", *inside)
        rows = re.findall(r"^(\w+) (\d{1,11}) (\d{1,11})$", listing, re.MULTILINE)
        return [Commit(id, datetime.fromtimestamp(min(map(int, times)), UTC).date()) for id, *times in rows]

    def is_cut_at(self, commit: Commit) -> bool:
        """Whether a shallow clone ends there. Such a commit seems to add every file."""
        has_parents = re.match(r"tree \w+\nparent ", self._ask("cat-file", "commit", commit.id))
        return bool(has_parents) and not self._ask("rev-parse", "--verify", f"{commit.id}^")

    def committed_text(self, path: Path) -> str:
        return self._ask("cat-file", "blob", self._object(path))

    def describe(self, commit: str, project: str) -> Description | None:
        """Tags such as `nightly` don't count, nor those of the other projects in a repository that has several."""
        if not (commit := self._ask("rev-parse", "--verify", f"{commit}^{{commit}}").strip()):
            return None
        tags = self._ask("for-each-ref", f"--merged={commit}", "--format=%(refname:strip=2)", "refs/tags").split()
        versions = _versions_in(tags, project)
        others = (f"--exclude={tag}" for tag in tags if tag not in versions)
        described = self._ask("describe", "--tags", "--long", *others, commit) if versions else ""
        if (found := re.fullmatch(r"(.+)-(\d+)-g\w+\n", described)) and found[1] in versions:
            return Description(versions[found[1]], int(found[2]), commit)
        return Description(None, int(self._ask("rev-list", "--count", commit) or 0), commit)

    def _object(self, path: Path) -> str:
        return f"HEAD:{os.path.relpath(path.resolve(), self.top)}"

    def _ask(self, *arguments: str) -> str:
        """Return nothing if git can't answer."""
        command = ["git", "--no-pager", "-c", "core.fsmonitor=false", "-c", "log.showSignature=false", *arguments]
        try:
            return output_of(command, cwd=self.top, env=_VARIABLES)
        except EnvkilnError as error:
            log.debug("%s", error.cause)
            return ""


def _versions_in(tags: Iterable[str], project: str) -> dict[str, str]:
    by_prefix: dict[str, dict[str, str]] = {}
    for found in filter(None, map(_VERSION_TAG.fullmatch, tags)):
        if version := version_or_none(found["version"]):
            prefix = re.sub(r"[-_./]+", "-", found["prefix"] or "").strip("-").lower()
            by_prefix.setdefault(prefix, {})[found[0]] = version.public
    usual = (by_prefix.get(prefix) for prefix in (project, "", "release", "version"))
    return next(filter(None, usual), {})
