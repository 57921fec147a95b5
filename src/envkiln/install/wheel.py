"""Installs a wheel into a tree. `installer` knows the format; this is where its files go."""

import base64
import hashlib
import posixpath
import warnings
import zipfile
from collections.abc import Iterable, Iterator
from os import PathLike, fspath
from pathlib import Path
from typing import Any, BinaryIO

import installer
from installer.destinations import WheelDestination
from installer.exceptions import InstallerError
from installer.records import Hash, InvalidRecordEntry, RecordEntry
from installer.scripts import Script
from installer.sources import WheelFile
from installer.utils import Scheme, construct_record_file, fix_shebang

from envkiln.base.archives.decompress import reading
from envkiln.base.archives.entry import BadArchive, Tree, file, inside
from envkiln.base.archives.spool import Spool, chunks_of
from envkiln.base.archives.trees import normalized
from envkiln.model.paths import PythonPaths

warnings.filterwarnings("ignore", "Skip installing .* __pycache__", RuntimeWarning)


def installed_wheel(archive: Path, name: str, python: PythonPaths, spool: Spool) -> Tree:
    """Paths are relative to the prefix. `name` is the wheel's file name."""
    destination = _TreeDestination(python, name.partition("-")[0], spool)
    with reading(), zipfile.ZipFile(archive) as container:
        container.filename = name
        for member in container.namelist():
            inside(member)
        try:
            installer.install(WheelFile(container), destination, {"INSTALLER": b"envkiln\n"})
        except (InstallerError, InvalidRecordEntry, KeyError, ValueError) as error:
            raise BadArchive(f"is not a valid wheel ({error})") from None
    return normalized(destination.tree)


class _TreeDestination(WheelDestination):
    def __init__(self, python: PythonPaths, distribution: str, spool: Spool) -> None:
        self.tree: Tree = {}
        self.spool = spool
        self.interpreter = python.interpreter
        self.folders = {
            "purelib": python.site_packages,
            "platlib": python.site_packages,
            "headers": f"include/python{python.series}/{distribution}",
            "scripts": "bin",
            "data": ".",
        }

    def write_script(self, name: str, module: str, attr: str, section: Any) -> RecordEntry:
        name, script = Script(name, module, attr, section).generate(self.interpreter, "posix")
        return self._add("scripts", name, [script], executable=True)

    def write_file(
        self, scheme: Scheme, path: str | PathLike[str], stream: BinaryIO, is_executable: bool
    ) -> RecordEntry:
        if scheme != "scripts":
            return self._add(scheme, fspath(path), chunks_of(stream), executable=is_executable)
        with fix_shebang(stream, self.interpreter) as script:
            return self._add(scheme, fspath(path), chunks_of(script), executable=True)

    def finalize_installation(
        self, scheme: Scheme, record_file_path: str, records: Iterable[tuple[Scheme, RecordEntry]]
    ) -> None:
        def way_to(other: str) -> str | None:
            way = posixpath.relpath(f"/{self.folders[other]}", f"/{self.folders[scheme]}")
            return None if way == "." else f"{way}/"

        self._add(scheme, record_file_path, [construct_record_file(records, way_to).read()], executable=False)

    def _add(self, scheme: str, path: str, chunks: Iterable[bytes], *, executable: bool) -> RecordEntry:
        digest = hashlib.sha256()

        def hashed() -> Iterator[bytes]:
            for chunk in chunks:
                digest.update(chunk)
                yield chunk

        entry = self.tree[inside(f"{self.folders[scheme]}/{path}")] = file(
            self.spool.add(hashed()), executable=executable
        )
        return RecordEntry(
            path, Hash("sha256", base64.urlsafe_b64encode(digest.digest()).decode().rstrip("=")), entry.size
        )
