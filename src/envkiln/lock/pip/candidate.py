"""The types for a project version that the solver may choose, and for its metadata."""

import re
from collections.abc import Iterator
from contextlib import suppress
from email.parser import HeaderParser
from typing import NamedTuple

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from envkiln.spec.language.direct import Direct
from envkiln.spec.language.requirements import requirement_name
from envkiln.store.fetch.simple_index import ListedFile

BY_ADDRESS = "0+by.address"
"""A version that no project has. It replaces the URL when a package requires another by URL, so the solve fails."""
_GPU_WORDS = re.compile(r"cuda|gpu|torch|tensorflow", re.IGNORECASE)
_ACCOUNT = re.compile(r"://(?:www\.)?(git(?:hub|lab)\.com/(?!sponsors/|orgs/)[\w.-]+)/")


class Candidate(NamedTuple):
    """One version of a Python project that pip's solver may choose.

    It comes from an index (`file`) or from a URL or path (`direct`). With neither, conda or the base image provides it.
    """

    name: str
    version: Version
    file: ListedFile | None = None
    direct: Direct | None = None
    commit: str | None = None

    def __str__(self) -> str:
        return f"{self.name} {self.version}"

    @property
    def is_provided(self) -> bool:
        return not (self.file or self.direct)

    @property
    def is_wheel(self) -> bool:
        return bool(self.file and self.file.name.endswith(".whl"))

    @property
    def is_compiled(self) -> bool:
        return bool(self.file and self.is_wheel and not self.file.name.endswith("-any.whl"))

    @property
    def sha256(self) -> str | None:
        return self.file.hashes.get("sha256") if self.file else None


class CoreMetadata(NamedTuple):
    name: str = ""
    version: str = ""
    requires: tuple[str, ...] = ()
    requires_python: str | None = None
    extras: tuple[str, ...] = ()
    mentions_gpus: bool = False
    builds_with: tuple[str, ...] = ()
    """The build requirements that an sdist's backend adds to those in pyproject.toml."""
    backend_error: str = ""
    """The build backend's error, if it failed. The sdist's requirements may then be incomplete."""
    repository_owner: str = ""
    """The GitHub or GitLab account that hosts the project's code."""

    def requirements_on(self, project: str) -> Iterator[Requirement]:
        for line in self.requires:
            if requirement_name(line) == project:
                with suppress(InvalidRequirement):
                    yield Requirement(line)


def read_metadata(content: bytes) -> CoreMetadata:
    headers = HeaderParser().parsestr(text := content.decode(errors="replace"))
    links = " ".join([*headers.get_all("Home-page", []), *headers.get_all("Project-URL", [])])
    return CoreMetadata(
        name=canonicalize_name(headers.get("Name", "").strip()),
        version=headers.get("Version", "").strip(),
        requires=tuple(" ".join(line.split()) for line in headers.get_all("Requires-Dist", [])),
        requires_python=headers["Requires-Python"],
        extras=tuple(headers.get_all("Provides-Extra", [])),
        mentions_gpus=bool(_GPU_WORDS.search(text)),
        repository_owner=account[1].lower() if (account := _ACCOUNT.search(links)) else "",
    )
