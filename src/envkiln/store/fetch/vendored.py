"""Puts pinned files into the cache, and reads and writes the copy of them that `envkiln vendor` keeps.

Every such file enters the cache through this module. Its key is its SHA-256, or git-COMMIT for a commit's archive.
"""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache as remembered
from pathlib import Path

from envkiln.base.archives.entry import EPOCH
from envkiln.base.errors import EnvkilnError, InputError
from envkiln.base.hashing import file_sha256
from envkiln.base.shipped import BUNDLED
from envkiln.store.buckets import open_bucket
from envkiln.store.buckets.bucket import Bucket, Damaged, Stored
from envkiln.store.buckets.folder import Folder
from envkiln.store.cache import Cache


def cached_input(cache: Cache, key: str, what: str, fetch: Callable[[Path], object]) -> Path:
    """Return the path of a pinned file in the cache, adding the file if it is missing.

    A copy that is installed with envkiln or that `envkiln vendor` wrote is tried first. Otherwise `fetch` is called,
    and must verify what it downloads. `what` names the file in messages.
    """

    def obtain(to: Path) -> None:
        vendor = cache.remotes.vendor
        if BUNDLED.is_dir() and _take(Folder(BUNDLED), key, what, to):
            return
        if vendor and _take(_opened(vendor), key, what, to):
            return
        if cache.remotes.offline:
            where = f"neither in the cache nor in {vendor}" if vendor else "not in the cache"
            hint = (
                "run `envkiln vendor --to DIR` on a host with network access, then use --vendor DIR or ENVKILN_VENDOR"
            )
            raise EnvkilnError(f"{what} is {where}, and this run is offline", hint=hint)
        fetch(to)

    return kept_download(cache, key, obtain)


def intact_download(cache: Cache, key: str) -> Path | None:
    """Return the path of a cached download, or None if it is missing.

    A damaged one is deleted and counts as missing.
    """
    return cache.intact("downloads", key, _has_its_hash)


def kept_download(cache: Cache, key: str, obtain: Callable[[Path], object]) -> Path:
    """Return the path of a cached download, first calling `obtain` if it is missing. `obtain` must verify the file."""
    intact_download(cache, key)
    path = cache.ensure("downloads", key, obtain)
    _date_as_checked(path)
    return path


def _has_its_hash(path: Path) -> bool:
    """Return whether a cached download has the SHA-256 that it is named by.

    A verified file is given a fixed mtime, and isn't hashed again while it has that mtime.
    """
    return path.name.startswith("git-") or path.stat().st_mtime == EPOCH or file_sha256(path) == path.name


def _date_as_checked(path: Path) -> None:
    with suppress(PermissionError):
        os.utime(path, (time.time(), EPOCH))


def vendor_input(bucket: Bucket, key: str, get: Callable[[], Path], cache: Cache) -> Stored | None:
    """Upload a pinned file to the bucket of `envkiln vendor`. Return None, without calling `get`, if it is there."""
    with cache.scratch() as scratch:
        if (sha256 := _sha256(bucket, key, scratch)) and bucket.checksum(_name(key)) == sha256:
            return None
        stored = bucket.upload(get(), _name(key))
        if key != stored.sha256:
            (scratch / "sha256").write_text(stored.sha256)
            bucket.upload(scratch / "sha256", f"{_name(key)}.sha256")
    return stored


@remembered
def _opened(address: str) -> Bucket:
    if isinstance(bucket := open_bucket(address), Folder) and not (bucket.path / _name("")).is_dir():
        raise InputError(f"{address} has no `inputs` folder", hint="use the folder that `envkiln vendor --to` wrote")
    return bucket


def _take(bucket: Bucket, key: str, what: str, to: Path) -> bool:
    try:
        return bool((sha256 := _sha256(bucket, key, to.parent)) and bucket.download(_name(key), to, sha256=sha256))
    except Damaged as error:
        hint = "delete that file, and run `envkiln vendor` again"
        raise EnvkilnError(f"can't use the vendored {what}: {error.cause}", hint=hint) from None


def _sha256(bucket: Bucket, key: str, scratch: Path) -> str | None:
    """Return the expected SHA-256 of a file in a vendor bucket: its key, or for a git archive a stored .sha256 file."""
    if not key.startswith("git-"):
        return key
    is_there = bucket.download(f"{_name(key)}.sha256", path := scratch / "sha256")
    return path.read_text(errors="replace").strip() if is_there else None


def _name(key: str) -> str:
    return f"inputs/{key}"
