"""Drops unwanted files from a conda package or wheel while it is installed, and removes them from its RECORD."""

import csv
import posixpath
import re
from collections.abc import Iterator
from contextlib import contextmanager

from envkiln.base.archives.entry import Entry, Put, Tree
from envkiln.base.archives.spool import Spool
from envkiln.install.debug_data import without_debug_data
from envkiln.install.suites import SuiteFinder
from envkiln.model.slim_rules import SlimFiles

_BYTECODE = re.compile(r"__pycache__/([^/.]+)\.[^/]+\.pyc$")


@contextmanager
def trimmed(put: Put, files: SlimFiles, spool: Spool, *, strips: bool) -> Iterator[Put]:
    """Yield a wrapper around `put` that passes on only the files to keep. Paths are relative to the prefix."""
    trimmer = _Trimmer(put, files, spool, strips=strips)
    yield trimmer.put
    trimmer.finish()


class _Trimmer:
    def __init__(self, put: Put, files: SlimFiles, spool: Spool, *, strips: bool) -> None:
        self._put, self._files, self._spool, self._strips = put, files, spool, strips
        self._suites = SuiteFinder()
        self._gone: set[str] = set()
        self._waiting: Tree = {}
        """Files that are held back, because later files decide whether they are kept or what they contain."""

    def put(self, path: str, entry: Entry) -> None:
        if self._files.leaves_out(path) or self._is_dangling_link(path, entry):
            self._gone.add(path)
            return
        if entry.kind == "file" and path.endswith(".py"):
            self._suites.see(path, source := entry.read())
            entry = self._spooled(entry, source)
        elif entry.kind == "file" and self._strips:
            entry = self._spooled(entry, without_debug_data(entry.read()))
        may_go = entry.kind != "folder" and not self._files.keeps(path) and self._suites.suspects(path)
        if may_go or _is_a_record(path, entry):
            self._waiting[path] = entry.holding(self._spool.add(entry.chunks())) if entry.size else entry
        else:
            self._put(path, entry)

    def finish(self) -> None:
        self._gone |= self._suites.unused()
        for path, entry in self._waiting.items():
            if path not in self._gone:
                self._put(path, self._filtered_record(path, entry) if _is_a_record(path, entry) else entry)

    def _spooled(self, entry: Entry, data: bytes) -> Entry:
        """Return `entry` with the contents `data`, stored in a temporary file.

        The installer keeps every entry, so contents in memory would add up to too much.
        """
        return entry.holding(self._spool.add([data]) if data else data)

    def _is_dangling_link(self, path: str, entry: Entry) -> bool:
        if entry.kind != "link" or self._files.keeps(path):
            return False
        return self._files.leaves_out(posixpath.normpath(posixpath.join(posixpath.dirname(path), entry.target)))

    def _filtered_record(self, path: str, entry: Entry) -> Entry:
        site_packages = posixpath.dirname(posixpath.dirname(path))

        def stays(line: str) -> bool:
            listed = next(csv.reader([line]), None) or [""]
            return _BYTECODE.sub(r"\1.py", posixpath.normpath(f"{site_packages}/{listed[0]}")) not in self._gone

        lines = entry.read().decode(errors="surrogateescape").splitlines(keepends=True)
        return entry.holding("".join(filter(stays, lines)).encode(errors="surrogateescape"))


def _is_a_record(path: str, entry: Entry) -> bool:
    return entry.kind == "file" and path.endswith(".dist-info/RECORD")
