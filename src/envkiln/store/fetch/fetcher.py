"""Finds each locked file on this host's mirrors, and admits it to the cache only by its hash."""

import itertools
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from urllib.parse import quote

from envkiln.base.archives.entry import BadArchive
from envkiln.base.errors import EnvkilnError, Stopped
from envkiln.base.hashing import file_sha256
from envkiln.base.progress import Advance, Reporter
from envkiln.base.secrets import expanded, redacted
from envkiln.model.channels import channel_name
from envkiln.model.lock import CondaPackage, DebianFile, Input, PyPIPackage
from envkiln.spec.cell import Cell
from envkiln.store.cache import Cache
from envkiln.store.fetch import mirrors
from envkiln.store.fetch.vendored import cached_input

_WORTH_SHOWING = 16_000_000


class MissingInput(EnvkilnError):
    """A locked file that no mirror has any more."""

    def __init__(self, missing: Input) -> None:
        self.missing = missing
        hint = "`envkiln build --relock-missing` pins what vanished anew, and so changes the image"
        if isinstance(missing, DebianFile):
            hint += "; to keep it, set ENVKILN_DEBIAN_SNAPSHOT to Debian's snapshot archive"
        super().__init__(f"{missing.file} is on none of the mirrors", hint=hint)


@dataclass
class Fetcher:
    cache: Cache
    reporter: Reporter
    channels: Sequence[str] = ()
    indexes: Sequence[str] = ()
    tarballs: Mapping[str, str] = field(default_factory=dict)
    """Addresses by hash."""
    date: str | None = None
    """When the files were locked."""
    base_archives: Callable[[], Sequence[str]] = tuple
    """The addresses in a base image's apt sources, which have the packages that were locked against it."""
    stop: threading.Event = field(default_factory=threading.Event)
    """Once set, downloads give up."""
    _verified: set[str] = field(default_factory=set)

    def get(self, wanted: Input) -> Path:
        if wanted.sha256 not in self._verified:
            cached = self.cache.find("downloads", wanted.sha256)
            if cached and file_sha256(cached) != wanted.sha256:
                self.reporter.warn(f"the cached {wanted.file} is damaged; fetching it again")
                self.cache.discard(cached)
        path = cached_input(self.cache, wanted.sha256, wanted.file, partial(self._download, wanted))
        self._verified.add(wanted.sha256)
        return path

    @contextmanager
    def opening(self, wanted: Input) -> Iterator[Path]:
        """An archive to read. One that turns out to be unsafe or unreadable leaves the cache."""
        path = self.get(wanted)
        try:
            yield path
        except BadArchive as error:
            self.cache.discard(path)
            hint = "nothing of it was kept; pin another version, and tell its publisher"
            raise EnvkilnError(f"{wanted.file} {error}", hint=hint) from None

    def _download(self, wanted: Input, to: Path) -> None:
        from envkiln.store.fetch import http

        reporter = self.reporter if (wanted.size or 0) >= _WORTH_SHOWING else Reporter()
        for url in self._addresses(wanted):
            try:
                with reporter.task(f"fetch {wanted.file}", wanted.size) as advance:
                    found = http.download(url, to, partial(self._advance, advance))
            except http.NotThere:
                continue
            if found != wanted.sha256:
                cause = f"{redacted(url)} has the SHA-256 {found}, not the locked {wanted.sha256}"
                raise EnvkilnError(cause, hint="the mirror serves other bytes; nothing of them was kept")
            return
        raise MissingInput(wanted)

    def _advance(self, advance: Advance, size: int) -> None:
        if self.stop.is_set():
            raise Stopped
        advance(size)

    def vanished(self, inputs: Sequence[Input]) -> list[Input]:
        """Fetch all that can be fetched, and return the rest."""

        def is_gone(wanted: Input) -> bool:
            try:
                self.get(wanted)
            except MissingInput:
                return True
            return False

        with ThreadPoolExecutor(4) as pool:
            return list(itertools.compress(inputs, pool.map(is_gone, inputs)))

    def size_of(self, wanted: Input) -> int:
        from envkiln.store.fetch import http

        return next(filter(None, map(http.size_of, self._addresses(wanted))), 0) or self.get(wanted).stat().st_size

    def _addresses(self, wanted: Input) -> Iterator[str]:
        if isinstance(wanted, CondaPackage):
            yield self.conda_url(wanted)
        elif isinstance(wanted, DebianFile):
            yield from self._debian_addresses(wanted)
        elif isinstance(wanted, PyPIPackage):
            yield from self._pypi_addresses(wanted)
        else:
            yield self.tarballs[wanted.sha256]

    def conda_url(self, package: CondaPackage) -> str:
        by_name = {channel_name(channel): channel for channel in self.channels}
        channel = mirrors.channel_url(by_name.get(package.channel, package.channel))
        return f"{channel}{package.subdir}/{quote(package.file)}"

    def _debian_addresses(self, wanted: DebianFile) -> Iterator[str]:
        if wanted.archive == "base":
            yield from (f"{archive}/{quote(wanted.path)}" for archive in self.base_archives())
            return
        yield f"{mirrors.debian_mirror(wanted.archive)}/{quote(wanted.path)}"
        if snapshot := self.date and mirrors.debian_snapshot(wanted.archive, self.date):
            yield f"{snapshot}/{quote(wanted.path)}"

    def _pypi_addresses(self, wanted: PyPIPackage) -> Iterator[str]:
        from envkiln.store.fetch.simple_index import files_of

        for index in mirrors.index_urls(self.indexes):
            for file in files_of(wanted.name, index, wanted.file):
                if file.digests.get("sha256") in (wanted.sha256, None):
                    yield file.url


def fetcher_for(cell: Cell, cache: Cache, reporter: Reporter, date: str | None = None) -> Fetcher:
    sources = cell.spec.sources.values()
    tarballs = {str(source.sha256): expanded(source.url) for source in sources if source.url}
    return Fetcher(cache, reporter, cell.spec.channels, cell.spec.indexes, tarballs, date)
