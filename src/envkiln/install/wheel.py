"""Installs a wheel. The `installer` library parses the format, and this module decides where the files go."""

import base64
import io
import posixpath
import re
import warnings
import zipfile
from collections.abc import Callable, Iterable, Iterator
from os import PathLike, fspath
from pathlib import Path
from typing import Any

import installer
from installer.destinations import WheelDestination
from installer.exceptions import InstallerError
from installer.records import Hash, InvalidRecordEntry, RecordEntry
from installer.scripts import Script
from installer.sources import WheelFile
from installer.utils import Scheme, construct_record_file, fix_shebang

from envkiln.base.archives.decompress import reading
from envkiln.base.archives.entry import BadArchive, Entry, Put, Span, Stream, Tree, file, inside
from envkiln.base.archives.hashing import hashed_as_read, sha256_of
from envkiln.base.archives.spool import Spool, chunks_of
from envkiln.base.archives.trees import normalized
from envkiln.base.archives.unzip import member_stream
from envkiln.model.paths import PythonPaths

warnings.filterwarnings("ignore", "Skip installing .* __pycache__", RuntimeWarning)

_TRUST_HASH_FROM_BYTES = 16 << 20
"""The file size from which the hash in the wheel's RECORD is trusted, as pip does for all files.

The zip's CRC is still checked.
"""
_SHA256 = re.compile(r"sha256=([A-Za-z0-9_-]{43})")
_Content = Callable[[zipfile.ZipFile, zipfile.ZipInfo], Span | Stream]


def installed_wheel(archive: Path, name: str, python: PythonPaths, spool: Spool) -> Tree:
    """Return the files that a wheel installs, with paths relative to the prefix. `name` is the wheel's file name."""
    tree: Tree = {}

    def put(path: str, entry: Entry) -> None:
        tree[path] = entry.holding(spool.add(entry.chunks())) if isinstance(entry.data, bytes) else entry

    _install(archive, name, python, put, lambda container, member: spool.add(chunks_of(container.open(member))))
    return normalized(tree)


def stream_wheel(archive: Path, name: str, python: PythonPaths, put: Put) -> None:
    """Install a wheel by passing each file to `put`, with its path relative to the prefix. `name` is its file name."""
    _install(archive, name, python, put, member_stream)


def _install(archive: Path, name: str, python: PythonPaths, put: Put, content: _Content) -> None:
    with reading(), zipfile.ZipFile(archive) as container:
        container.filename = name
        for member in container.namelist():
            inside(member)
        destination = _Destination(python, name.partition("-")[0], put)
        try:
            source = _Source(container, content, destination.hashes)
            installer.install(source, destination, {"INSTALLER": b"envkiln\n"})
        except (InstallerError, InvalidRecordEntry, KeyError, ValueError, NotImplementedError, RuntimeError) as error:
            raise BadArchive(f"is not a valid wheel ({error})") from None


class _Source(WheelFile):
    """A wheel reader for the `installer` library that yields a lazy handle on each file instead of an open file."""

    def __init__(self, container: zipfile.ZipFile, content: _Content, hashes: dict[object, str]) -> None:
        super().__init__(container)
        self._hashes = hashes
        members = (member for member in container.infolist() if not member.is_dir())
        self._contents = (content(container, member) for member in members)

    def get_contents(self) -> Iterator[Any]:
        for record, _, is_executable in super().get_contents():
            data = next(self._contents)
            if (
                isinstance(data, Stream)
                and data.size >= _TRUST_HASH_FROM_BYTES
                and (stated := _SHA256.fullmatch(record[1]))
            ):
                self._hashes[data] = base64.urlsafe_b64decode(f"{stated[1]}=").hex()
            yield record, data, is_executable


class _Destination(WheelDestination):
    """A destination for the `installer` library that collects a wheel's files and passes them to `put` at the end.

    It waits because the later of two files with one path must win.
    """

    def __init__(self, python: PythonPaths, distribution: str, put: Put) -> None:
        self._put = put
        self.hashes: dict[object, str] = {}
        self._files: list[tuple[str, Entry, RecordEntry]] = []
        self._interpreter = python.interpreter
        self._folders = {
            "purelib": python.site_packages,
            "platlib": python.site_packages,
            "headers": f"include/python{python.series}/{distribution}",
            "scripts": "bin",
            "data": ".",
        }

    def write_script(self, name: str, module: str, attr: str, section: Any) -> RecordEntry:
        name, script = Script(name, module, attr, section).generate(self._interpreter, "posix")
        return self._add("scripts", name, file(script, executable=True))

    def write_file(self, scheme: Scheme, path: str | PathLike[str], stream: Any, is_executable: bool) -> RecordEntry:
        data = stream.read() if isinstance(stream, io.BytesIO) else stream
        entry = file(data, executable=is_executable or scheme == "scripts")
        if scheme == "scripts" and next(filter(None, entry.chunks()), b"").startswith(b"#!"):
            with fix_shebang(io.BytesIO(entry.read()), self._interpreter) as script:
                entry = entry.holding(script.read())
        return self._add(scheme, fspath(path), entry)

    def finalize_installation(
        self, scheme: Scheme, record_file_path: str, records: Iterable[tuple[Scheme, RecordEntry]]
    ) -> None:
        def way_to(other: str) -> str | None:
            way = posixpath.relpath(f"/{self._folders[other]}", f"/{self._folders[scheme]}")
            return None if way == "." else f"{way}/"

        own_path = self._placed(scheme, record_file_path)
        last = {path: entry for path, entry, _ in self._files} | {own_path: None}
        for path, entry, record in self._files:
            watched = entry if entry.data in self.hashes else hashed_as_read(entry, self.hashes)
            if last[path] is entry:
                self._put(path, watched)
            digest = bytes.fromhex(self.hashes.pop(watched.data, "") or sha256_of(entry))
            record.hash_ = Hash("sha256", base64.urlsafe_b64encode(digest).decode().rstrip("="))
        ways = {other: way_to(other) for other in self._folders}
        self._put(own_path, file(construct_record_file(records, ways.get).read()))

    def _add(self, scheme: str, path: str, entry: Entry) -> RecordEntry:
        self._files.append((self._placed(scheme, path), entry, record := RecordEntry(path, None, entry.size)))
        return record

    def _placed(self, scheme: str, path: str) -> str:
        return inside(f"{self._folders[scheme]}/{path}")
