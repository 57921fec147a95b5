"""Downloads each locked file from this host's mirrors, and caches it only if its hash matches."""

import itertools
import shlex
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from urllib.parse import quote

from envkiln.base.addresses import expanded, is_address
from envkiln.base.archives.entry import BadArchive
from envkiln.base.archives.unzip import require_few_members
from envkiln.base.errors import EnvkilnError, InputError, Stopped
from envkiln.base.hashing import file_sha256
from envkiln.base.limits import TooLarge
from envkiln.base.progress import Advance, Reporter
from envkiln.base.secrets import redacted
from envkiln.model.channels import channels_of_pins
from envkiln.model.lock import CondaPackage, DebianFile, Download, HubFile, Input, Lock, PyPIPackage
from envkiln.spec.cell import Cell
from envkiln.spec.downloads import WantedFile, wanted_files, wanted_models
from envkiln.spec.language.document import Text
from envkiln.store.cache import Cache
from envkiln.store.fetch import mirrors
from envkiln.store.fetch.vendored import cached_input

_SHOW_PROGRESS_FROM_BYTES = 16_000_000


class MissingInput(EnvkilnError):
    """An error for a locked file that is no longer on any mirror."""

    def __init__(self, missing: Input) -> None:
        self.missing = missing
        if isinstance(missing, DebianFile):
            system = "Ubuntu" if missing.archive.startswith("ubuntu") else "Debian"
            hint = (
                "`envkiln build --relock-missing` uses the newer package instead, which changes the image; "
                f"to keep the locked one, set ENVKILN_{system.upper()}_SNAPSHOT to {system}'s snapshot archive"
            )
        else:
            hint = (
                "`envkiln build --relock-missing` picks another build of that version, if there is one; "
                "`envkiln lock --update NAME` picks another version"
            )
        super().__init__(f"{missing.file} is on none of the mirrors", hint=hint)


@contextmanager
def at_the_line_of(typed: Text | None) -> Iterator[None]:
    try:
        yield
    except EnvkilnError as error:
        error.origin = error.origin or (typed.origin if typed else None)
        raise


def changed_file(wanted: WantedFile, found: str, expected: str) -> EnvkilnError:
    stated = wanted.file.sha256
    cause = f"{redacted(wanted.url)} has the SHA-256 {found}, not the {'stated' if stated else 'locked'} {expected}"
    remedy = "write its hash under `sha256`, and run `envkiln lock`" if stated else None
    hint = f"if you trust the new file, {remedy or f'run `envkiln lock --update {shlex.quote(wanted.path)}`'}"
    return EnvkilnError(cause, hint=hint, origin=(stated or wanted.url).origin)


@dataclass
class Fetcher:
    cache: Cache
    reporter: Reporter
    channels: Mapping[str, str] = field(default_factory=dict)
    """The conda channels, by the names that the lock's pins use."""
    indexes: Sequence[str] = ()
    addresses: Mapping[str, str] = field(default_factory=dict)
    """The URLs that the spec gives for some files, by the file's SHA-256."""
    find_links: Sequence[str] = ()
    dates: Mapping[str, str] = field(default_factory=dict)
    """The date at which each Debian file was pinned, by file name."""
    files: Mapping[str, WantedFile] = field(default_factory=dict)
    """The entries of the spec's `files` that have a `url`, by path."""
    models: Mapping[str, Text] = field(default_factory=dict)
    """Each model's name with its position in the spec, for error messages."""
    base_archives: Callable[[], Sequence[str]] = tuple
    """A function that returns the URLs in the base image's apt sources, which serve the packages locked from them."""
    stop: threading.Event = field(default_factory=threading.Event)
    """An event that cancels the running downloads when it is set."""
    found_at: dict[str, str] = field(default_factory=dict, repr=False)
    """The URL at which the current solve found each file, by SHA-256."""
    _verified: set[str] = field(default_factory=set)

    def get(self, wanted: Input) -> Path:
        is_unchecked = wanted.sha256 not in self._verified and self.cache.find("downloads", wanted.sha256)
        if is_unchecked and not self.cache.intact(
            "downloads", wanted.sha256, lambda path: file_sha256(path) == path.name
        ):
            self.reporter.warn(f"the cached {wanted.file} is damaged; fetching it again")
        with at_the_line_of(self._line_of(wanted)):
            path = cached_input(self.cache, wanted.sha256, wanted.file, partial(self._download, wanted))
        self._verified.add(wanted.sha256)
        return path

    @contextmanager
    def opening(self, wanted: Input) -> Iterator[Path]:
        """Yield the path of a downloaded archive.

        If reading shows that it is unsafe or damaged, drop it from the cache.
        """
        path = self.get(wanted)
        try:
            if wanted.file.endswith((".whl", ".conda")):
                require_few_members(path)
            yield path
        except TooLarge as error:
            raise TooLarge(f"{wanted.file}: {error.cause}", error.hint) from None
        except BadArchive as error:
            self.cache.discard(path)
            hint = "the download was discarded; pin another version, and tell its publisher"
            raise EnvkilnError(f"{wanted.file} {error}", hint=hint) from None

    def _line_of(self, wanted: Input) -> Text | None:
        if isinstance(wanted, Download) and wanted.path in self.files:
            return self.files[wanted.path].url
        return self.models.get(wanted.repo) if isinstance(wanted, HubFile) else None

    def _download(self, wanted: Input, to: Path) -> None:
        """Download a pinned file from the first mirror or index that has it with the right hash. Raise if none does."""
        if isinstance(wanted, HubFile):
            self._download_from_the_hub(wanted, to)
            return
        if isinstance(wanted, Download):
            self._download_from_its_url(wanted, to)
            return
        failures: list[EnvkilnError] = []
        for place in self._places(wanted):
            try:
                if any(self._downloads(wanted, url, to) for url in place()):
                    return
            except InputError:
                raise
            except EnvkilnError as error:
                failures.append(error)
        raise failures[0] if failures else MissingInput(wanted)

    def _download_from_the_hub(self, wanted: HubFile, to: Path) -> None:
        from envkiln.store.fetch.hub import Hub

        with self._progress_of(wanted) as advance:
            found = Hub().download(wanted, to, advance)
        if found != wanted.sha256:
            cause = f"{wanted.path} of the model {wanted.repo} has the SHA-256 {found}, not the locked {wanted.sha256}"
            raise EnvkilnError(cause, hint="the download was discarded; try again, or set another HF_ENDPOINT")

    def _download_from_its_url(self, wanted: Download, to: Path) -> None:
        from envkiln.store.fetch import http

        typed = self.files[wanted.path]
        try:
            with self._progress_of(wanted) as advance:
                found = http.download(expanded(typed.url), to, advance)
        except http.NotThere:
            hint = "put its new URL in the matrix and run `envkiln lock`, or use a `--vendor` copy"
            raise EnvkilnError(f"{redacted(typed.url)} is no longer there", hint=hint) from None
        if found != wanted.sha256:
            raise changed_file(typed, found, wanted.sha256)

    @contextmanager
    def _progress_of(self, wanted: Input) -> Iterator[Advance]:
        reporter = self.reporter if (wanted.size or 0) >= _SHOW_PROGRESS_FROM_BYTES else Reporter()
        with reporter.task(f"fetch {wanted.file}", wanted.size) as advance:
            yield partial(self._advance, advance)

    def _downloads(self, wanted: Input, url: str, to: Path) -> bool:
        from envkiln.store.fetch import http

        connection = mirrors.conda_connection() if isinstance(wanted, CondaPackage) else None
        try:
            with self._progress_of(wanted) as advance:
                found = http.download(url, to, advance, connection)
        except http.NotThere:
            return False
        if found != wanted.sha256:
            cause = f"{redacted(url)} has the SHA-256 {found}, not the locked {wanted.sha256}"
            raise EnvkilnError(cause, hint="the download was discarded; try again, or use another mirror")
        return True

    def _advance(self, advance: Advance, size: int) -> None:
        if self.stop.is_set():
            raise Stopped
        advance(size)

    def vanished(self, inputs: Sequence[Input]) -> list[Input]:
        """Download these pinned files into the cache, and return the ones that no mirror has any more."""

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

        sizes = filter(None, map(http.size_of, self.addresses_for(wanted)))
        return next(sizes, None) or self.get(wanted).stat().st_size

    def addresses_for(self, wanted: Input) -> Iterator[str]:
        """Yield the URLs at which a pinned file may be, skipping the indexes and mirrors that fail to answer."""
        for place in self._places(wanted):
            with suppress(EnvkilnError):
                yield from place()

    def _places(self, wanted: Input) -> list[Callable[[], Iterable[str]]]:
        """Return a function for each mirror or index that may have a pinned file, in order. Each returns its URLs."""
        if isinstance(wanted, CondaPackage):
            return [lambda: [self.conda_url(wanted)]]
        if isinstance(wanted, DebianFile):
            return [partial(self._debian_addresses, wanted)]
        if wanted.sha256 in self.found_at:
            return [lambda: [self.found_at[wanted.sha256]]]
        if isinstance(wanted, PyPIPackage) and wanted.sha256 not in self.addresses:
            linked = [partial(_linked_addresses, wanted, page) for page in self.find_links]
            return [*linked, *(partial(_pypi_addresses, wanted, index) for index in mirrors.index_urls(self.indexes))]
        return [lambda: [expanded(self.addresses[wanted.sha256])]]

    def channel_of(self, package: CondaPackage) -> str:
        return self.channels.get(package.channel, package.channel)

    def conda_url(self, package: CondaPackage) -> str:
        return f"{mirrors.channel_url(self.channel_of(package))}{package.subdir}/{quote(package.file)}"

    def _debian_addresses(self, wanted: DebianFile) -> Iterator[str]:
        if wanted.archive == "base":
            yield from (f"{archive}/{quote(wanted.path)}" for archive in self.base_archives())
            return
        yield f"{mirrors.debian_mirror(wanted.archive)}/{quote(wanted.path)}"
        if (date := self.dates.get(wanted.file)) and (snapshot := mirrors.debian_snapshot(wanted.archive, date)):
            yield f"{snapshot}/{quote(wanted.path)}"


def _pypi_addresses(wanted: PyPIPackage, index: str) -> list[str]:
    from envkiln.store.fetch.simple_index import files_of

    return [file.url for file in files_of(wanted.name, index) if file.may_be(wanted)]


def _linked_addresses(wanted: PyPIPackage, page: str) -> list[str]:
    from envkiln.store.fetch.simple_index import files_linked_from

    return [file.url for file in files_linked_from(page) if file.may_be(wanted)]


def find_links_of(cell: Cell) -> list[str]:
    """Return the cell's `--find-links` locations as URLs, with local folders as file: URLs."""
    return [place if is_address(place) else place.as_path().absolute().as_uri() for place in cell.spec.pip.find_links]


def addresses_of(cell: Cell, lock: Lock | None) -> dict[str, str]:
    addresses = {str(source.sha256): source.url for source in cell.spec.sources.values() if source.url}
    pins: list[tuple[str, Input | None]] = [(wheel.asked, wheel) for wheel in lock.pypi] if lock else []
    pins += [(source.asked, source.tarball) for source in lock.sources] if lock else []
    files = {direct.asked: direct.address for direct in cell.spec.pip.direct if direct.kind == "file"}
    return {**addresses, **{pin.sha256: files[asked] for asked, pin in pins if pin and asked in files}}


def fetcher_for(cell: Cell, cache: Cache, reporter: Reporter, lock: Lock | None = None) -> Fetcher:
    channels, dates = channels_of_pins(cell.spec.channels, lock), lock.debian_dates if lock else {}
    files = {wanted.path: wanted for wanted in wanted_files(cell)}
    models = {str(model.repo): model.repo for model in wanted_models(cell)}
    addresses, links = addresses_of(cell, lock), find_links_of(cell)
    return Fetcher(cache, reporter, channels, cell.spec.indexes, addresses, links, dates, files, models)
