"""Reads the metadata of any candidate, and turns requirements with a URL or a path into candidates."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from envkiln.base.addresses import expanded
from envkiln.base.archives.entry import BadArchive, Tree
from envkiln.base.archives.hashing import tree_hash
from envkiln.base.archives.spool import Spool
from envkiln.base.archives.trees import within
from envkiln.base.hashing import fingerprint
from envkiln.base.log import log
from envkiln.install.stamping import stamped
from envkiln.lock.pip.backend import BackendFailed, BackendRunner
from envkiln.lock.pip.candidate import Candidate, CoreMetadata
from envkiln.lock.pip.code import PythonProject
from envkiln.lock.pip.files import CandidateFiles
from envkiln.lock.pip.finder import version_of
from envkiln.lock.pip.git_version import version_from_git, version_tool
from envkiln.lock.pip.imported_project import as_imported
from envkiln.lock.pip.wheels import metadata_from_note, wheel_metadata
from envkiln.model.dev_packages import lack_in
from envkiln.model.lock import LockedSource, PyPIPackage
from envkiln.spec.cell import Cell
from envkiln.spec.language.direct import Direct
from envkiln.spec.language.document import Text
from envkiln.spec.language.hashes import parts_of
from envkiln.spec.local_inputs import project_folder
from envkiln.store.fetch import git
from envkiln.store.fetch.code import fetched_code
from envkiln.store.fetch.simple_index import ListedFile
from envkiln.store.fetch.unhashed import measured

UNKNOWN_VERSION = Version("0+unknown")
"""The placeholder version of a project whose real version is only in git's history."""


@dataclass(frozen=True)
class MetadataReader:
    cell: Cell
    files: CandidateFiles
    backend: BackendRunner

    def metadata(self, candidate: Candidate) -> CoreMetadata:
        place = candidate.direct and (candidate.direct.address, candidate.direct.subdirectory, candidate.commit)
        source = candidate.sha256 or (candidate.file and candidate.file.url)
        python = None if candidate.is_wheel else self.backend.python.series
        key = ("metadata", source, place, python, place and self.cell.edition)
        metadata = self.files.once.get(key, lambda: self._read(candidate))
        return as_imported(metadata, candidate.direct, self.cell) if candidate.direct else metadata

    def failure_of(self, candidate: Candidate, *, builds_a_wheel: bool = False) -> BackendFailed | None:
        """Run a project's build backend, even if its metadata is static, and return its failure or None.

        The result is cached, unless the project is given by URL or path.
        """

        def outcome() -> tuple[str, bool] | None:
            with self.code(candidate) as (tree, project):
                try:
                    self._ask_backend(candidate, tree, project, builds_a_wheel=builds_a_wheel)
                except BackendFailed as error:
                    return error.output, error.has_started
            return None

        base = self.backend.base and self.backend.base.digest
        # A local project may have failed because of its build tools, and its owner will expect a retry, so we don't
        # cache that.
        key = None if candidate.direct else fingerprint(self._key(candidate), base, self.cell.platform.name)
        failed = self.files.noted("backend", key, outcome)
        return BackendFailed(failed[0], has_started=failed[1]) if failed else None

    def candidate_for(self, direct: Direct, old: PyPIPackage | LockedSource | None) -> Candidate:
        """Return the candidate for a requirement with a URL or a path. `old` is its old pin, if that should be kept."""
        if direct.is_wheel and self.backend.python.rank(direct.file) is None:
            cause = f"asks for {direct.file}, which is not compatible with {self.backend.python}"
            hint = "use a compatible wheel, or limit the line with a marker such as `; python_version == '3.11'`"
            raise self.cell.error(cause, hint=hint, at=direct.place)
        if (
            direct.kind != "file"
            and (direct.hashes or direct.further_hashes)
            and self.cell.rules.imports.checks_every_hash
        ):
            cause = f"gives a hash for {direct.label}, but only a file can be checked against a hash"
            hint = "remove the hash, or use an archive's URL; to pin a git repository, give a commit"
            raise self.cell.error(cause, hint=hint, at=direct.place)
        commit = (old.commit if isinstance(old, LockedSource) else None) or self._commit(direct)
        file = self._file(direct, old) if direct.kind == "file" else None
        candidate = Candidate(direct.name, UNKNOWN_VERSION, file, direct, commit)
        if self.cell.rules.building.takes_versions_from_git and not direct.is_wheel:
            candidate = candidate._replace(version=self._version_from_git(candidate, old) or UNKNOWN_VERSION)
        metadata = self.metadata(candidate)
        name = str(canonicalize_name(metadata.name or direct.name))
        if not name or name != (direct.name or name):
            cause = f"asks for {direct.label}, whose own name is {name or 'not in its metadata'}"
            raise self.cell.error(cause, hint="write it like NAME @ ADDRESS, with the project's name", at=direct.place)
        version = version_of(direct.file, name) if direct.is_wheel else _version(metadata.version)
        return candidate._replace(name=name, version=version or UNKNOWN_VERSION)

    @contextmanager
    def code(self, candidate: Candidate) -> Iterator[tuple[Tree, PythonProject]]:
        """Fetch a candidate's source code, and yield the whole tree and the Python project inside it."""
        direct, fetcher = candidate.direct, self.files.fetcher
        archive = self.files.pin(candidate) if candidate.file else None
        with fetcher.cache.scratch() as scratch, Spool(scratch) as spool:
            tree = fetched_code(archive, direct.place if direct else None, candidate.commit, (), fetcher, spool)
            tree |= project_folder(self.cell, direct) if direct else {}
            try:
                yield tree, PythonProject(within(direct.subdirectory, tree) if direct and direct.subdirectory else tree)
            except BadArchive as error:
                cause, at = f"needs {direct.label if direct else candidate}, which {error}", direct and direct.place
                raise self.cell.error(cause, hint="fix the project, or use another version", at=at) from None

    def _version_from_git(self, candidate: Candidate, old: PyPIPackage | LockedSource | None) -> Version | None:
        direct, locked = candidate.direct, _version((old and old.version) or "")
        assert direct
        with self.code(candidate) as (_, project):
            found = version_from_git(direct, candidate.commit, project, None if locked == UNKNOWN_VERSION else locked)
            return found or _version(project.stated_metadata().version if "PKG-INFO" in project.tree else "")

    def _read(self, candidate: Candidate) -> CoreMetadata:
        if candidate.is_wheel:
            return wheel_metadata(candidate, self.files)
        try:
            note = self.files.noted("code-metadata", self._key(candidate), lambda: self._from_code(candidate))
        except BackendFailed as error:
            return self._as_stated(candidate, error)
        return metadata_from_note(note)

    def _key(self, candidate: Candidate) -> str:
        direct = candidate.direct
        code = self.files.pin(candidate).sha256 if candidate.file else candidate.commit
        if direct and direct.kind == "folder":
            code = tree_hash(project_folder(self.cell, direct))
        told = direct and (direct.subdirectory, direct.ref, str(candidate.version), self.cell.rules.building)
        return fingerprint(code, told, self.backend.python.series)

    def _from_code(self, candidate: Candidate) -> CoreMetadata:
        direct = candidate.direct
        with self.code(candidate) as (tree, project):
            if direct and not project.exists:
                hint = "if the project is in a subfolder, end the line with #subdirectory=FOLDER"
                raise self.cell.error(
                    f"finds no pyproject.toml or setup.py in {direct.label}", hint=hint, at=direct.place
                )
            stated = project.stated_metadata()
            # A setup.py that imports torch would query the real torch, which isn't chosen yet. So we trust the sdist's
            # PKG-INFO.
            is_sdist = bool(candidate.file) and "PKG-INFO" in tree
            found = project.certain_metadata(is_sdist) or (stated if is_sdist and project.imports("torch") else None)
            if not found:
                log.debug("asking the build backend of %s for its metadata", direct.label if direct else candidate)
                found = self._ask_backend(candidate, tree, project)
            return _with_torch(found, project)

    def _ask_backend(
        self, candidate: Candidate, tree: Tree, project: PythonProject, *, builds_a_wheel: bool = False
    ) -> CoreMetadata:
        direct, rules, version = candidate.direct, self.cell.rules.building, candidate.version
        if direct and version == UNKNOWN_VERSION:
            version = _version(direct.ref) or version
        subdirectory = direct.subdirectory if direct else ""
        variables = {"ENVKILN_BUILDS_A_WHEEL": "1"} if builds_a_wheel else {}
        if direct and rules.takes_versions_from_git:
            # A git archive may state its version, or the project may have a fallback version, so first try without
            # setting one.
            if version == UNKNOWN_VERSION and version_tool(project):
                with suppress(BackendFailed):
                    return self.backend.metadata(tree, subdirectory, project, variables)
            tree = stamped(tree, subdirectory, candidate.name or project.name, str(version))
        variables |= dict.fromkeys(rules.version_variables, str(version))
        return self.backend.metadata(tree, subdirectory, project, variables)

    def _as_stated(self, candidate: Candidate, failure: BackendFailed) -> CoreMetadata:
        log.debug("the build backend of %s failed: %s", candidate, failure)
        with self.code(candidate) as (_, project):
            stated = _with_torch(project.stated_metadata(), project)
            # The cell's Debian packages may provide what the backend missed. If they don't, a later step refuses the
            # lock.
            is_for_later = project.imports("torch") or lack_in(failure.output, ())
            if (direct := candidate.direct) and not (stated.version or is_for_later):
                cause = f"can't get the metadata of {direct.label}, whose build backend ran with no network:\n{failure}"
                hint = "add the missing tools to `requires` in its pyproject.toml, or build it under `sources`"
                raise self.cell.error(cause, hint=hint, at=direct.place)
            return stated._replace(backend_error=failure.last_words)

    def _commit(self, direct: Direct) -> str | None:
        def resolved() -> str:
            return git.resolve_ref(direct.place, Text(direct.ref, direct.place.origin))

        return self.files.once.get((direct.place, direct.ref), resolved) if direct.kind == "git" else None

    def _file(self, direct: Direct, old: PyPIPackage | LockedSource | None) -> ListedFile:
        url, kept = expanded(direct.address), old.tarball if isinstance(old, LockedSource) else old
        sha256, size = (
            (kept.sha256, kept.size)
            if kept
            else self.files.once.get(url, lambda: measured(url, {}, self.files.fetcher.cache))
        )
        file = ListedFile(direct.file, url, "", {"sha256": sha256}, size)
        for stated in filter(None, (direct.hashes, *direct.further_hashes)):
            if not self.files.has_one_of(Candidate(direct.name, UNKNOWN_VERSION, file, direct), stated):
                algorithm = parts_of(stated[0])[0]
                cause = f"needs {direct.file}, whose SHA-256 is {sha256}, and the requirement gives another {algorithm}"
                raise self.cell.error(
                    cause, hint="if you trust the file, put its hash in the requirement", at=direct.place
                )
        return file


def _with_torch(metadata: CoreMetadata, project: PythonProject) -> CoreMetadata:
    """Add torch to the requirements of a project that is built against torch but doesn't declare it."""
    is_silent = project.insists_on("torch") and not any(not line.marker for line in metadata.requirements_on("torch"))
    return metadata._replace(requires=(*metadata.requires, "torch")) if is_silent else metadata


def _version(text: str) -> Version | None:
    with suppress(InvalidVersion):
        return Version(text)
    return None
