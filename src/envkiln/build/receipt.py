"""Caches a build's result, together with the state of every file that affected it.

While none of those files has changed, the command line answers from this receipt. Merely importing the code that reads
a matrix would take several times as long.
"""

import hashlib
import json
import os
import stat
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from envkiln.base.archives.entry import NEVER_COPIED
from envkiln.base.atomic import write_atomically
from envkiln.base.file_memory import may_be_after
from envkiln.store.cache import Cache

Stamps = dict[str, list[int]]


class Watched(NamedTuple):
    settings: Sequence[Path]
    """The files and folders that define what to build, including envkiln's own code. Some need not exist."""
    local: Sequence[Path | str]
    """The user's files and folders that were read. For a folder, only the list of names in it is watched."""
    named: Sequence[Path]
    """The paths in `local` that a spec names, and that must therefore exist."""
    written: Sequence[Path]
    blobs: Sequence[Path]
    layers: Sequence[str]
    """The cache keys of the layers."""


@dataclass(frozen=True)
class Receipt:
    cache: Cache
    request: object
    """The matrix, the layout and the selected cells, as the user typed them."""
    started: int = field(default_factory=time.time_ns)

    @property
    def _key(self) -> str:
        return f"receipt3-{hashlib.sha256(repr((os.getcwd(), __file__, self.request)).encode()).hexdigest()}"

    def result(self) -> list[dict[str, Any]] | None:
        """Return the saved output of `build --json` if nothing has changed since that build, and otherwise None."""
        try:
            checksum, _, text = self.cache.entry("notes", self._key).read_bytes().partition(b"\n")
        except OSError:
            return None
        if checksum != _checksum(text):
            return None
        record = json.loads(text)
        # Looking up the layers also marks them as used, so that cache clean-ups keep them.
        is_whole = all(self.cache.find("layers", key) for key in record["layers"])
        is_unchanged = (
            _stamps(record["watched"]) == record["stamps"]
            and _local_stamps(record["local"]) == record["local"]
            and _blob_stamps(record["blobs"]) == record["blobs"]
        )
        return record["result"] if is_whole and is_unchanged else None

    def keep(self, watched: Watched, result: list[dict[str, Any]], is_still_true: Callable[[], bool]) -> None:
        """Cache the build's `result` with the state of the `watched` files, so that an unchanged build can be skipped.

        Nothing is cached if an input changed while the build ran. `is_still_true` is a last check, which is called
        after the state of the files has been recorded.
        """
        inputs, outputs = _stamps(map(str, watched.settings)), _stamps(map(str, watched.written))
        local, blobs = _local_stamps(map(str, watched.local)), _blob_stamps(map(str, watched.blobs))
        # A deleted file is noticed either through its folder's ctime or because a named path is missing.
        times = (changed for changed, *_ in [*inputs.values(), *local.values()])
        if any(may_be_after(one, self.started) for one in times) or not all(map(os.path.lexists, watched.named)):
            return
        record = {
            "watched": list(dict.fromkeys(map(str, [*watched.settings, *watched.written]))),
            "local": local,
            "stamps": inputs | outputs,
            "blobs": blobs,
            "layers": watched.layers,
            "result": result,
        }
        if is_still_true():
            text = json.dumps(record).encode()
            write_atomically(self.cache.entry("notes", self._key), _checksum(text) + b"\n" + text)


def _checksum(text: bytes) -> bytes:
    return hashlib.sha256(text).hexdigest().encode()


def _stamps(paths: Iterable[str]) -> Stamps:
    return {path: stamp for top in paths for path, stamp in _walk(top)}


def _local_stamps(paths: Iterable[str]) -> Stamps:
    """Return, for each path, numbers such as its ctime and size, from which a later run can tell that it changed.

    A folder gets only its ctime, which changes when an entry is added or removed.
    """
    return {path: [os.stat(path).st_ctime_ns] if os.path.isdir(path) else _stamp(path) for path in paths}


def _walk(top: str) -> Iterator[tuple[str, list[int]]]:
    """Yield `top` and each path under it, with numbers such as its ctime and size that show a later change.

    Folder times are ignored, since Python writes bytecode into envkiln's own folders.
    """
    yield top, _stamp(top)
    for folder, folders, files in os.walk(top):
        folders[:] = (name for name in folders if name not in NEVER_COPIED)
        yield from ((path := f"{folder}/{name}", _stamp(path)) for name in folders + files)


def _stamp(path: str) -> list[int]:
    """Return numbers that change when the path or its symlink target changes.

    The first is the time of the last change.
    """
    try:
        status = os.lstat(path)
    except OSError:
        return [0]
    if stat.S_ISDIR(status.st_mode):
        return [0, 0]
    if not stat.S_ISLNK(status.st_mode) or not os.path.exists(path):
        return [status.st_ctime_ns, status.st_size, status.st_ino]
    changed, *target = _stamp(os.path.realpath(path))
    return [max(changed, status.st_ctime_ns), status.st_ino, *target]


def _blob_stamps(paths: Iterable[str]) -> Stamps:
    """Return each blob's mtime, size and inode.

    ctime is left out: blobs are hard links into the cache, so it changes whenever another layout adds or drops the same
    layer.
    """
    stamps: Stamps = {}
    for path in paths:
        with suppress(FileNotFoundError):
            status = os.stat(path)
            stamps[path] = [status.st_mtime_ns, status.st_size, status.st_ino]
    return stamps
