"""Reads a candidate's file, downloading as little of it as possible, and caches the results."""

import json
import zipfile
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from envkiln.base.archives.decompress import reading
from envkiln.base.once import Once
from envkiln.lock.pip.candidate import Candidate
from envkiln.lock.pip.finder import PackageFinder
from envkiln.model.lock import PyPIPackage
from envkiln.spec.language.hashes import has_one_of, parts_of
from envkiln.store.fetch.fetcher import Fetcher
from envkiln.store.fetch.unhashed import measured
from envkiln.store.fetch.zip_parts import read_by_ranges, served_metadata


@dataclass(frozen=True)
class CandidateFiles:
    finder: PackageFinder
    fetcher: Fetcher
    once: Once

    def pin(self, candidate: Candidate) -> PyPIPackage:
        """Return the pin of a candidate's file. If the index lists no SHA-256, download the file to compute it."""
        file = candidate.file
        assert file
        sha256, size = candidate.sha256, file.size
        if not sha256:
            sha256, size = self.once.get(file.url, lambda: measured(file.url, file.hashes, self.fetcher.cache))
        if file.link:
            self.fetcher.found_at[sha256] = file.url
        asked = candidate.direct.asked if candidate.direct else ""
        name, version = candidate.name or "unnamed", str(candidate.version)  # A URL has no name until it is read.
        return PyPIPackage(name=name, version=version, file=file.name, sha256=sha256, size=size, asked=asked)

    def has_one_of(self, candidate: Candidate, stated: Collection[str]) -> bool:
        """Return whether a candidate's file matches one of the hashes.

        Only a hash other than SHA-256 needs a download.
        """
        pin, others = self.pin(candidate), [one for one in stated if parts_of(one)[0] != "sha256"]
        return pin.sha256 in stated or (bool(others) and has_one_of(self.fetcher.get(pin), others))

    def noted(self, what: str, key: str | None, learn: Callable[[], object]) -> Any:
        """Call `learn` to find out a fact about a package's file, caching the result on disk under `what` and `key`.

        Nothing is cached if `key` is None. The result always passes through JSON, so its types are the same either way.
        """
        if not key:
            return json.loads(json.dumps(learn()))
        return json.loads(
            self.fetcher.cache.ensure(
                "notes", f"{what}-{key}", lambda to: to.write_text(json.dumps(learn()))
            ).read_text()
        )

    @contextmanager
    def whole(self, wheel: Candidate) -> Iterator[zipfile.ZipFile]:
        with self.fetcher.opening(self.pin(wheel)) as path, reading(), zipfile.ZipFile(path) as archive:
            yield archive

    def read_partially(self, wheel: Candidate, read: Callable[[zipfile.ZipFile], Any]) -> Any:
        """Call `read` on a wheel, using HTTP range requests if the server supports them, or else a full download."""
        if (url := self._remote(wheel)) and (found := read_by_ranges(url, read)) is not None:
            return found
        with self.whole(wheel) as archive:
            return read(archive)

    def served_metadata(self, wheel: Candidate) -> bytes:
        return served_metadata(url) if (url := self._remote(wheel)) else b""

    def _remote(self, wheel: Candidate) -> str | None:
        """Return a wheel's HTTP URL, or None if the wheel is on this host.

        For an old pin, look the URL up in the index.
        """
        file = wheel.file
        assert file
        if wheel.sha256 and self.fetcher.cache.find("downloads", wheel.sha256):
            return None
        listed = (
            [file] if file.link else (same for same in self.finder.files(wheel.name) if same.may_be(self.pin(wheel)))
        )
        return next((same.url for same in listed if same.url.startswith("http")), None)
