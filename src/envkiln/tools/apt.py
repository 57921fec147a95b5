"""Provides a root file system with a pinned apt and Debian's signing keys, so that the host needs neither."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from urllib.parse import quote

from envkiln.base.archives.deb import inflate_deb
from envkiln.base.archives.entry import FOLDER, Tree, link
from envkiln.base.archives.folder import write_folder
from envkiln.base.archives.trees import normalized, stacked
from envkiln.base.errors import EnvkilnError, InputError
from envkiln.base.hashing import fingerprint
from envkiln.base.log import log
from envkiln.base.platforms import host_platform
from envkiln.base.progress import Reporter
from envkiln.base.secrets import redacted
from envkiln.model.lock import DebianFile, Input, Pinned
from envkiln.store.cache import Cache
from envkiln.store.fetch import mirrors
from envkiln.store.fetch.fetcher import Fetcher
from envkiln.tools import pins_path

_UNUSED = ("usr/share/doc/", "usr/share/info/", "usr/share/locale/", "usr/share/man/")
# The packages are unpacked and not installed, so add the files that installing them would create.
_INSTALLED = {"tmp": FOLDER, "usr/bin/awk": link("mawk")}


class AptPins(Pinned):
    date: str
    """A time at which Debian's archive had all of the packages."""
    packages: tuple[DebianFile, ...]


def apt_pins() -> AptPins:
    return AptPins.model_validate_json(pins_path("apt", host_platform()).read_bytes())


def apt_root(cache: Cache) -> Path:
    pins = apt_pins()
    return cache.ensure("tools", f"apt-{fingerprint(pins.packages)[:16]}", partial(_unpack, pins, cache))


def apt_downloads(cache: Cache) -> dict[str, Callable[[], Path]]:
    """Return a function for each of apt's pinned packages, by SHA-256, that downloads it into the cache."""
    fetcher = _fetcher(pins := apt_pins(), cache)
    return {package.sha256: partial(fetcher.get, package) for package in pins.packages}


def _fetcher(pins: AptPins, cache: Cache) -> Fetcher:
    return _AnyMirrorFetcher(cache, Reporter(), dates={package.file: pins.date for package in pins.packages})


def _unpack(pins: AptPins, cache: Cache, to: Path) -> None:
    fetcher = _fetcher(pins, cache)

    def files_of(package: DebianFile) -> Tree:
        with fetcher.opening(package) as archive:
            return normalized(inflate_deb(archive, to.with_name(package.file)))

    pool = ThreadPoolExecutor(4)
    try:
        tree = stacked([*pool.map(files_of, pins.packages), _INSTALLED])
    finally:
        pool.shutdown(cancel_futures=True)
    write_folder(to, {path: entry for path, entry in tree.items() if not path.startswith(_UNUSED)})


@dataclass
class _AnyMirrorFetcher(Fetcher):
    """A fetcher that tries the configured Debian mirror, then the public one, then the snapshot archive.

    A site's mirror may lack the Debian version that envkiln's apt comes from. The pinned hash makes any source safe.
    """

    unreachable: set[str] = field(default_factory=set)
    """The archives that have failed to respond. They are not tried again, since each try may wait for a timeout."""

    def _download(self, wanted: Input, to: Path) -> None:
        assert isinstance(wanted, DebianFile)
        snapshot = mirrors.debian_snapshot("debian", self.dates[wanted.file])
        archives = [mirrors.debian_mirror("debian"), mirrors.public_debian_mirror("debian"), snapshot]
        failures = []
        for archive in dict.fromkeys(filter(None, archives)):
            if not (failure := self._try(archive, wanted, to)):
                return
            failures.append(f"{redacted(archive)} {failure}")
        cause = f"can't get {wanted.file} for envkiln's own apt: {'; '.join(failures)}"
        hint = "check the network; if Debian has replaced the file, set ENVKILN_DEBIAN_SNAPSHOT to its snapshot archive"
        raise EnvkilnError(cause, hint=hint)

    def _try(self, archive: str, wanted: DebianFile, to: Path) -> str | None:
        """Try to download a file from one archive.

        Return None on success, or else a phrase that says what went wrong.
        """
        from envkiln.store.fetch import http  # slow to import

        if archive not in self.unreachable:
            try:
                found = http.download(f"{archive}/{quote(wanted.path)}", to, lambda _: None)
                return None if found == wanted.sha256 else "serves a file with a different hash"
            except http.NotThere:
                return "doesn't have it"
            except InputError:
                raise
            except EnvkilnError as error:
                log.debug("%s", error.cause)
                self.unreachable.add(archive)
        return "is unreachable or refused the request"
