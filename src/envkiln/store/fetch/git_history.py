"""Reads dates and tags from the history of a git checkout on this host.

The checkout may be untrusted, and its settings can name programs to run: filters, a file monitor, a signature checker,
or a command that fetches missing objects. So this module only runs commands that read committed objects, with fetching
disabled.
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
    # Unset these, because they point to another repository when a git hook runs envkiln.
    **dict.fromkeys(("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR")),
}
_VERSION_TAG = re.compile(r"(?P<prefix>.*?[-_/])??[vV]?\.?(?P<version>\d+(\.\d+)+.*|\d+)")


class Commit(NamedTuple):
    id: str
    day: date
    """The day on which the commit was written. A rebase or an export gives it a later commit date, which is ignored."""


class Description(NamedTuple):
    """A commit's position relative to the nearest version tag, as `git describe` reports it."""

    tag: str | None
    """The version in the nearest version tag, or None if there is no such tag."""
    distance: int
    commit: str


@dataclass(frozen=True)
class GitHistory:
    top: Path
    """The top folder of a checkout, or the folder of a bare repository."""

    @classmethod
    def holding(cls, path: Path) -> Self | None:
        """Return the checkout whose HEAD contains this file, or None if there is none or git can't read it."""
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
        """Return whether a shallow clone's history ends at this commit, which then appears to add every file."""
        has_parents = re.match(r"tree \w+\nparent ", self._ask("cat-file", "commit", commit.id))
        return bool(has_parents) and not self._ask("rev-parse", "--verify", f"{commit.id}^")

    def committed_text(self, path: Path) -> str:
        return self._ask("cat-file", "blob", self._object(path))

    def describe(self, commit: str, project: str) -> Description | None:
        """Describe a commit by the nearest version tag, ignoring tags like `nightly` and those of other projects."""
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
        """Run a read-only git command and return its output, or "" if it fails."""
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
