"""Opens the advisories in a folder, or OSV's public data, which is fetched at most once a day."""

import os
import time
from pathlib import Path

from envkiln.base.errors import EnvkilnError, InputError, shown
from envkiln.base.hashing import file_sha256, fingerprint
from envkiln.base.progress import Reporter
from envkiln.base.secrets import redacted
from envkiln.judge.scan.data.advisories import Advisories
from envkiln.judge.scan.data.index import PYPI, AdvisoryIndex
from envkiln.judge.scan.data.osv import records_in
from envkiln.judge.scan.data.systems import DEBIAN, UBUNTU
from envkiln.store.cache import Cache
from envkiln.store.fetch.mirrors import advisories_url

_FRESH_SECONDS = 24 * 3600
_WHERE_FROM = "put OSV's zips, such as PyPI.zip, Debian.zip and Ubuntu.zip, in a folder, and name it with --advisories"


class NoAdvisories(InputError):
    """The error for when the user named no folder of advisories, and OSV's public data is not available."""


def open_advisories(folder: Path | None, cache: Cache, reporter: Reporter, *, fetching: bool = True) -> Advisories:
    """Open the advisories in `folder`, or else in ENVKILN_ADVISORIES, or else OSV's public data.

    The public data is downloaded or refreshed only if `fetching` is true.
    """
    place = folder or os.environ.get("ENVKILN_ADVISORIES")
    may_fetch = fetching and not cache.remotes.offline

    def ubuntus() -> AdvisoryIndex | None:
        with cache.in_use():
            return None if place else _of_feed(UBUNTU, cache, reporter, may_fetch)

    with cache.in_use():
        if place:
            indexes = [_of_zip(path, cache, reporter) for path in _zips(Path(place).expanduser())]
        else:
            indexes = list(filter(None, (_of_feed(name, cache, reporter, may_fetch) for name in (PYPI, DEBIAN))))
    if (advisories := Advisories(indexes, ubuntus)).dates:
        return advisories
    if place:
        raise InputError(
            f"there are no advisories for PyPI, Debian or Ubuntu in {shown(Path(place))}", hint=_WHERE_FROM
        )
    raise NoAdvisories("there are no advisories in the cache, and none could be fetched", hint=_WHERE_FROM)


def _zips(place: Path) -> list[Path]:
    if not place.exists():
        raise InputError(f"there is no folder {shown(place)}", hint=_WHERE_FROM)
    # OSV's bucket and osv-scanner's cache have ECOSYSTEM/all.zip.
    found = {*place.glob("*.[zZ][iI][pP]"), *place.glob("*/all.zip"), *place.glob("osv-scanner/*/all.zip")}
    return [place] if place.is_file() else sorted(path for path in found if not path.name.startswith("."))


def _of_zip(path: Path, cache: Cache, reporter: Reporter) -> AdvisoryIndex:
    sha256 = file_sha256(path)
    with cache.holding("indexes", key := _key(str(path.resolve()))) as entry:
        if cache.find("indexes", key) and (index := AdvisoryIndex.if_sound(entry, sha256)):
            return index
        with reporter.task(f"index {path.name}"):
            return AdvisoryIndex.written(entry, sha256, records_in(path, shown(path)))


def _of_feed(ecosystem: str, cache: Cache, reporter: Reporter, may_fetch: bool) -> AdvisoryIndex | None:
    url = advisories_url(ecosystem)
    with cache.holding("indexes", key := _key(url)) as entry:
        cached = AdvisoryIndex.if_sound(entry) if cache.find("indexes", key) else None
        if not may_fetch or (cached and time.time() - entry.stat().st_mtime < _FRESH_SECONDS):
            return cached
        try:
            return _fetched(url, entry, cache, reporter, ecosystem)
        except EnvkilnError as error:
            outcome = "using the cached ones" if cached else "there are none in the cache"
            reporter.warn(f"no new advisories for {ecosystem}: {error.cause}; {outcome}")
            return cached


def _fetched(url: str, entry: Path, cache: Cache, reporter: Reporter, ecosystem: str) -> AdvisoryIndex:
    from envkiln.store.fetch import http  # slow to import

    with cache.scratch() as scratch, reporter.task(f"fetch the advisories for {ecosystem}") as advance:
        try:
            sha256 = http.download(url, archive := scratch / "all.zip", advance)
        except http.NotThere:
            raise EnvkilnError(f"there is nothing at {redacted(url)}", hint=_WHERE_FROM) from None
        return AdvisoryIndex.written(entry, sha256, records_in(archive, redacted(url)))


def _key(place: str) -> str:
    """Return the cache key for the index of a path or URL.

    The key ignores the content, so each day's index replaces the last.
    """
    return f"advisories-{fingerprint(place)[:16]}"
