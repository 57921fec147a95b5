"""Computes the version of a project that takes it from git.

A build has no git history, so the lock stores the version.
"""

import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from packaging.version import Version

from envkiln.base.facts import read_facts
from envkiln.lock.pip.code import PythonProject
from envkiln.model import facts
from envkiln.spec.language.direct import Direct
from envkiln.spec.language.requirements import version_or_none
from envkiln.store.fetch import git
from envkiln.store.fetch.git_history import Description, GitHistory

_LOOKS_ABOVE_ITS_FOLDER = re.compile(r"""root["']?\s*[=:]\s*["']\.\.|search.parent|versioneer|dynamic.versioning""")


@dataclass(frozen=True)
class VersionTool:
    """A tool that derives a version from git, such as setuptools-scm. git_versions.yaml explains each field."""

    named: str
    version: str

    def version_at(self, place: Description) -> Version:
        tag = Version(place.tag or "0.0")
        if place.tag and not place.distance:
            return tag
        usual = self.version.format(tag=tag, next=_after(tag), distance=place.distance, commit=place.commit)
        # Only a local suffix may follow a tag such as 1.0.dev0, so we fall back to that form.
        return version_or_none(usual) or Version(f"{tag}+{place.distance}.g{place.commit:.7}")


@cache
def _tools() -> list[VersionTool]:
    return read_facts(Path(facts.__file__).with_name("git_versions.yaml"), list[VersionTool])


def version_tool(project: PythonProject) -> VersionTool | None:
    return next((tool for tool in _tools() if re.search(tool.named, project.settings)), None)


def version_from_git(direct: Direct, commit: str | None, project: PythonProject, old: Version | None) -> Version | None:
    """Return the version that the project's tool would derive from git, or None if it uses no such tool.

    `old` is the locked version. It is kept if the history has no tag, as in the shallow clones that CI makes.
    """
    if not (tool := version_tool(project)):
        return None
    name, place = direct.name or project.name, None
    if commit and not old:
        with git.history_of(direct.place) as history:
            place = history.describe(commit, name)
    elif direct.kind == "folder" and (checkout := _checkout_of(direct, project)):
        place = checkout.describe("HEAD", name)
    return tool.version_at(place) if place and (place.tag or not old) else old


def _checkout_of(direct: Direct, project: PythonProject) -> GitHistory | None:
    """Return the git history of a local project, or None if the project was only copied into another's repository."""
    folder = (direct.place.as_path() / direct.subdirectory).resolve()
    history = GitHistory.holding(folder / ("pyproject.toml" if "pyproject.toml" in project.tree else "setup.py"))
    return history if history and (history.top == folder or _LOOKS_ABOVE_ITS_FOLDER.search(project.settings)) else None


def _after(tag: Version) -> str:
    if tag.is_devrelease:
        return tag.public.rpartition(".dev")[0]
    return re.sub(r"\d+$", lambda last: str(int(last[0]) + 1), tag.public)
