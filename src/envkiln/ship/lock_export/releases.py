"""Finds all files of a package version on a cell's indexes. The lock pins one file, and a laptop may need another."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from packaging import tags
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from envkiln.base.globs import is_among
from envkiln.base.once import Once
from envkiln.base.secrets import without_credentials
from envkiln.base.versions import numbers
from envkiln.cuda.packages import is_cuda_package
from envkiln.lock.pip.candidate import Candidate
from envkiln.lock.pip.files import CandidateFiles
from envkiln.lock.pip.finder import PackageFinder, version_of
from envkiln.lock.pip.interpreter import Interpreter
from envkiln.lock.pip.wheels import wheel_metadata
from envkiln.model.facts import frameworks
from envkiln.model.lock import PyPIPackage
from envkiln.ship.lock_export.context import LockExport
from envkiln.ship.lock_export.systems import LINUX, SYSTEMS, systems_of_file
from envkiln.store.fetch import mirrors
from envkiln.store.fetch.simple_index import ListedFile, files_of


@dataclass(frozen=True)
class IndexRelease:
    name: str
    version: Version
    files: tuple[ListedFile, ...]
    """The version's files, each with a SHA-256. The first is the image's file, or the closest to it."""
    is_on_default_index: bool
    systems: frozenset[str]
    """The systems on which the package is installed, as values of `sys_platform`."""

    def __str__(self) -> str:
        return f"{self.name} {self.version}"

    def only_on(self, systems: frozenset[str]) -> "IndexRelease":
        return replace(self, systems=self.systems & systems)


class ReleaseFinder:
    def __init__(self, export: LockExport) -> None:
        cell, once = export.cell, Once()
        self._cell = cell
        self._finder = PackageFinder(cell.spec, export.fetcher.find_links, once)
        self._files = CandidateFiles(self._finder, export.fetcher, once)
        self.python = Interpreter(cell.python, cell.rules.debian[cell.spec.os].glibc, cell.platform)

    def locked(self, pin: PyPIPackage) -> IndexRelease:
        listed = self._finder.files(pin.name)
        if not (own := next((file for file in listed if file.may_be(pin)), None)):
            is_inherited = (parent := self._cell.parent) and any(one.sha256 == pin.sha256 for one in parent.lock.pypi)
            hint = (
                "name the index that has it in `indexes`" if is_inherited else f"run `envkiln lock --update {pin.name}`"
            )
            raise self._cell.error(f"has {pin.file}, which its indexes no longer list", hint=hint)
        others = [file for file in self._of(pin.name, Version(pin.version), listed) if file.page == own.page]
        own = own._replace(hashes={"sha256": pin.sha256}, size=own.size or pin.size)
        return self._release(pin.name, Version(pin.version), [own, *others])

    def same_version(self, name: str, version: Version) -> IndexRelease | None:
        """Return the index's closest match for a version from conda or a base image, or None.

        Those builds add suffixes that no index has, as in 2.5.1.post303, so the version is also tried without them.
        """
        listed = self._finder.files(name)
        for wanted in (version, Version(version.public), Version(version.base_version)):
            # PyTorch's index has 2.5.1 only as 2.5.1+cu124.
            builds = {one for file in listed if (one := version_of(file.name, name)) and Version(one.public) == wanted}
            for build in [wanted, *sorted(builds - {wanted})]:
                if files := self._of(name, build, listed):
                    return self._release(name, build, files)
        return None

    def without_local_version(self, release: IndexRelease) -> IndexRelease | None:
        """Return the plain version (2.5.1) for the systems for which a local version (2.5.1+cu124) has no files."""
        name, version = release.name, Version(release.version.public)
        if not release.version.local or release.systems == SYSTEMS:
            return None
        files = self._of(name, version, self._finder.files(name))
        # Fall back to the default index only for PyTorch's packages. Other names may belong to someone else there.
        if not files and is_among(name, frameworks()["pytorch"].on_its_index) and self._cell.spec.pip.uses_indexes:
            files = self._of(name, version, files_of(name, self._default_index))
        found = self._release(name, version, files).only_on(SYSTEMS - release.systems) if files else None
        return found if found and found.systems else None

    def newest(self, name: str, allowed: SpecifierSet, system: str) -> IndexRelease | None:
        listed = [file for file in self._finder.files(name) if self.python.meets(file.requires_python)]
        versions = {version for file in listed if (version := version_of(file.name, name))}
        for version in sorted(allowed.filter(versions), reverse=True):
            files = [file for file in self._of(name, version, listed) if not file.is_yanked]
            if any(system in systems_of_file(file.name) for file in files):
                return self._release(name, version, files)
        return None

    def requirements(self, release: IndexRelease, system: str) -> Sequence[str]:
        """Return the requirements of the wheel for `system`. An sdist gives none, since that would need a build."""
        wheels = (file for file in release.files if file.name.endswith(".whl") and system in systems_of_file(file.name))
        wheel = next(wheels, None)
        return wheel_metadata(Candidate(release.name, release.version, wheel), self._files).requires if wheel else ()

    def _of(self, name: str, version: Version, listed: Sequence[ListedFile]) -> list[ListedFile]:
        """Return the version's files that suit the cell's Python on any system, with the best for the cell first."""
        wheels, sdists = self._finder.allowed_kinds(name)
        files = [
            file
            for file in listed
            if version_of(file.name, name) == version
            and not self._finder.is_too_new(file)
            and (wheels and self._is_for_this_python(file.name) if file.name.endswith(".whl") else sdists)
        ]

        def order(file: ListedFile) -> tuple[bool, bool, int, str]:
            rank = self.python.rank(file.name) if file.name.endswith(".whl") else None
            return file.is_yanked, rank is None, rank or 0, file.name

        return sorted(files, key=order)

    def _release(self, name: str, version: Version, files: Sequence[ListedFile]) -> IndexRelease:
        first = files[0]
        if "sha256" not in first.hashes:
            first = first._replace(hashes={"sha256": self._files.pin(Candidate(name, version, first)).sha256})
        others = (file for file in files if file.name != first.name and "sha256" in file.hashes)
        kept = (first, *(file for file in others if first.is_yanked or not file.is_yanked))
        systems = frozenset[str]().union(*(systems_of_file(file.name) for file in kept))
        # The sdist of a CUDA library is a stub that fails on macOS. Pure ones, such as nvidia-ml-py, work anywhere.
        if is_cuda_package(name) and not first.name.endswith("-any.whl"):
            systems = LINUX
        return IndexRelease(name, version, kept, self._is_on_default_index(first), systems)

    def _is_on_default_index(self, file: ListedFile) -> bool:
        spec = self._cell.spec
        if not (spec.indexes or spec.pip.find_links):
            return True
        index = without_credentials(self._default_index).rstrip("/")
        return without_credentials(file.page).rstrip("/").rpartition("/")[0] == index

    def _is_for_this_python(self, wheel: str) -> bool:
        interpreters, abis, _ = wheel.removesuffix(".whl").split("-")[-3:] if wheel.count("-") >= 4 else ("", "", "")
        return any((one, abi) in self._abis for one in interpreters.split(".") for abi in abis.split("."))

    @cached_property
    def _abis(self) -> set[tuple[str, str]]:
        version = numbers(self.python.series)
        cpython = f"cp{version[0]}{version[1]}"
        native = tags.cpython_tags(version, [cpython, f"{cpython}m"], ["any"])
        return {(tag.interpreter, tag.abi) for tag in (*native, *tags.compatible_tags(version, cpython, ["any"]))}

    @cached_property
    def _default_index(self) -> str:
        return mirrors.index_urls(())[-1]
