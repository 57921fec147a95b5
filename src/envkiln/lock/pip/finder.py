"""Decides which index a project comes from, and which file to use for each of its versions."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime
from functools import cache, cached_property, partial

from packaging.utils import canonicalize_name
from packaging.version import Version

from envkiln.base.globs import is_among
from envkiln.base.once import Once
from envkiln.lock.pip.candidate import Candidate
from envkiln.lock.pip.interpreter import Interpreter
from envkiln.model.facts import frameworks
from envkiln.spec.imported.lines.addresses import has_pytorchs_path
from envkiln.spec.language.requirements import requirement_name, version_or_none
from envkiln.spec.merge import Spec
from envkiln.store.fetch import mirrors
from envkiln.store.fetch.simple_index import ListedFile, files_linked_from, files_of

_SDIST = re.compile(r"(.+?)(\.tar\.gz|\.tgz|\.zip|\.tar\.bz2|\.tar\.xz)")
_AFTER_EVERY_WHEEL = 1 << 20


@dataclass(frozen=True)
class PackageFinder:
    spec: Spec
    find_links: Sequence[str]
    pages: Once
    """The memo of index pages, shared by all cells of a command."""

    def files(self, project: str) -> list[ListedFile]:
        # If two files have the same name, prefer the local one, so that a rebuilt wheel is always used.
        pages = sorted(self.find_links, key=lambda page: not page.startswith("file:"))
        linked = (file for page in pages for file in self.pages.get(page, partial(files_linked_from, page)))
        own = [file for file in linked if version_of(file.name, project)]
        return [*own, *self._indexed(project)] if self.spec.pip.uses_indexes else own

    def candidates(self, project: str, python: Interpreter, *, wheels: bool, sdists: bool) -> list[Candidate]:
        """Return one candidate for each version of a project, with the best file for this Python, newest first."""
        best: dict[Version, tuple[tuple[bool, bool, int, int], ListedFile]] = {}
        for file in self.files(project):
            if file.name.endswith(".whl"):
                rank = python.rank(file.name) if wheels else None
            else:
                rank = _AFTER_EVERY_WHEEL + file.name.endswith(".zip") if sdists else None
            if rank is not None and not self.is_too_new(file) and (version := version_of(file.name, project)):
                order = (
                    file.hashes.get("sha256") not in self._allowed_hashes,
                    file.is_yanked,
                    rank,
                    -_build_number(file.name),
                )
                if version not in best or order < best[version][0]:
                    best[version] = order, file
        return [Candidate(project, version, best[version][1]) for version in sorted(best, reverse=True)]

    def allowed_kinds(self, project: str) -> tuple[bool, bool]:
        """Return whether the spec allows a project's wheels, and whether it allows its sdists."""
        pip = self.spec.pip
        # Naming a project overrides `:all:`.
        no_binary = project in pip.no_binary or ("*" in pip.no_binary and project not in pip.only_binary)
        wheels = not (no_binary or project in self.spec.pip_builds)
        return wheels, not (wheels and is_among(project, pip.only_binary))

    def is_too_new(self, file: ListedFile) -> bool:
        return bool(self._cutoff and file.uploaded and datetime.fromisoformat(file.uploaded) > self._cutoff)

    @cached_property
    def _allowed_hashes(self) -> set[str]:
        return {sha256 for hashes in self.spec.pip.hashes.values() for sha256 in hashes}

    @cached_property
    def _cutoff(self) -> datetime | None:
        return self.spec.cutoff(datetime.now(UTC))

    def _indexed(self, project: str) -> list[ListedFile]:
        """Return a project's files from the first index that has the project.

        Indexes are never merged, so that a public package can't shadow a private one.
        """
        copies: list[ListedFile] = []
        for index, only in self._indexes:
            if only and is_among(project, only):
                return self._page(project, index)
            if only or not (files := self._page(project, index)):
                continue
            if not self._is_pytorchs(index) or _is_pytorchs_own(project, files):
                return files
            copies = copies or files
        return copies

    @cached_property
    def _indexes(self) -> list[tuple[str, list[str]]]:
        """Return the indexes in search order, each with the projects that it is limited to.

        Limited indexes come first.
        """
        limits = [self.spec.index_projects.get(index, ()) for index in self.spec.indexes]
        listed = zip(mirrors.index_urls(self.spec.indexes), [*limits, ()], strict=True)
        indexes = [(url, [str(canonicalize_name(glob)) for glob in only]) for url, only in listed]
        return sorted(indexes[:-1] if self.replaces_the_default else indexes, key=lambda index: not index[1])

    @cached_property
    def replaces_the_default(self) -> bool:
        """Return whether an `--index-url` turns the default index off.

        PyTorch's index never does. It has no private packages, and requirements files often name it with `--index-url`
        although it lacks most projects.
        """
        return bool((index := self.spec.replacing_index) and not self._is_pytorchs(mirrors.index_urls([index])[0]))

    def _is_pytorchs(self, index: str) -> bool:
        """Return whether an index is PyTorch's or a mirror of it.

        That index also has old copies of torch's dependencies.
        """
        return bool(has_pytorchs_path(index) and self._page("torch", index))

    def _page(self, project: str, index: str) -> list[ListedFile]:
        return self.pages.get((index, project), lambda: files_of(project, index, self._known_projects))

    @cached_property
    def _known_projects(self) -> list[str]:
        return ["torch", *(requirement_name(line) for line in self.spec.pip.wanted)]


def _is_pytorchs_own(project: str, files: Iterable[ListedFile]) -> bool:
    return is_among(project, frameworks()["pytorch"].on_its_index) or any("+" in file.name for file in files)


def version_of(file: str, project: str) -> Version | None:
    """Return the version in a file name, or None if the file is not a wheel or sdist of the project."""
    if file.endswith(".whl"):
        name, version = [*file.split("-"), ""][:2]
    elif sdist := _SDIST.fullmatch(file):
        name, version = sdist[1][: len(project)], sdist[1][len(project) + 1 :]
        if sdist[1][len(project) : len(project) + 1] != "-":
            return None
    else:
        return None
    return _parsed(version) if canonicalize_name(name) == project else None


_parsed = cache(version_or_none)


def release_days(files: Iterable[ListedFile], project: str) -> dict[Version, date]:
    """Return the day on which each version's first file was uploaded. A version with no dated file is left out."""
    days: dict[Version, date] = {}
    for file in files:
        if file.uploaded and (version := version_of(file.name, project)):
            days[version] = min(date.fromisoformat(file.uploaded[:10]), days.get(version, date.max))
    return days


def _build_number(file: str) -> int:
    found = file.endswith(".whl") and file.count("-") == 5 and re.match(r"\d+", file.split("-")[2])
    return int(found[0]) if found else 0


def installable(candidates: Iterable[Candidate], python: Interpreter) -> Iterator[Candidate]:
    """Yield the candidates that are not yanked and that support this Python."""
    for candidate in candidates:
        if not (file := candidate.file) or (not file.is_yanked and python.meets(file.requires_python)):
            yield candidate
