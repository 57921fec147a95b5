"""The version of a project whose build would ask git for it. The build gets no history, so the lock holds this."""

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
    """git_versions.yaml explains each field."""

    named: str
    version: str

    def version_at(self, place: Description) -> Version:
        tag = Version(place.tag or "0.0")
        if place.tag and not place.distance:
            return tag
        usual = self.version.format(tag=tag, next=_after(tag), distance=place.distance, commit=place.commit)
        # Nothing but a local version may follow a tag such as 1.0.dev0.
        return version_or_none(usual) or Version(f"{tag}+{place.distance}.g{place.commit:.7}")


@cache
def _tools() -> list[VersionTool]:
    return read_facts(Path(facts.__file__).with_name("git_versions.yaml"), list[VersionTool])


def version_tool(project: PythonProject) -> VersionTool | None:
    return next((tool for tool in _tools() if re.search(tool.named, project.settings)), None)


def version_from_git(direct: Direct, commit: str | None, project: PythonProject, old: Version | None) -> Version | None:
    """`old` is the locked version. It stays where the history has no tag to go by, as in CI's shallow clones."""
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
    """A project that was copied into another's repository must not get that one's tags."""
    folder = (direct.place.as_path() / direct.subdirectory).resolve()
    history = GitHistory.holding(folder / ("pyproject.toml" if "pyproject.toml" in project.tree else "setup.py"))
    return history if history and (history.top == folder or _LOOKS_ABOVE_ITS_FOLDER.search(project.settings)) else None


def _after(tag: Version) -> str:
    if tag.is_devrelease:
        return tag.public.rpartition(".dev")[0]
    return re.sub(r"\d+$", lambda last: str(int(last[0]) + 1), tag.public)
