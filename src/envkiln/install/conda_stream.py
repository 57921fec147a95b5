"""Installs a conda package file by file, in archive order."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from envkiln.base.archives.conda import stream_conda
from envkiln.base.archives.entry import FOLDER, Entry, Put, Tree, file, inside
from envkiln.base.archives.hashing import hashed_as_read
from envkiln.base.archives.untar import Member
from envkiln.install.conda import ListedHashes, entry_points, for_python, lacking, listed_paths
from envkiln.install.relocation import relocated
from envkiln.install.shipped_bytecode import ShippedBytecode
from envkiln.model.lock import CondaPackage
from envkiln.model.paths import PythonPaths


@dataclass
class StreamedConda:
    """An installer that passes on a conda package's files one by one, as it reads them from the archive.

    `install` fills in `hashes` with each file's SHA-256. Paths are relative to the prefix.
    """

    package: CondaPackage
    prefix: str
    python: PythonPaths | None
    bytecode: ShippedBytecode | None
    """The collector for the package's own .pyc files, which `install` doesn't write to the layer."""
    hashes: ListedHashes = field(default_factory=dict)
    _prepared: dict[tuple[object, str | None], Entry] = field(default_factory=dict)

    def install(self, archive: Path, put: Put, threads: int) -> None:
        python = self.python if self.package.noarch == "python" else None
        wanted = ["info/paths.json", *(["info/link.json"] if python else [])]
        metadata = _first_of(stream_conda(archive, self.package.file), wanted)
        scripts = entry_points(metadata, python) if python else {}

        def place(path: str, entry: Entry) -> None:
            if (path := for_python(path, python) if python else path) not in scripts:
                put(path, entry)

        try:
            listing = {inside(listed["_path"]): listed for listed in listed_paths(metadata)}
            folders = {path for path, listed in listing.items() if listed["path_type"] == "directory"}
        except KeyError as error:
            raise lacking(error) from None
        awaited = {path for path in listing if "/__pycache__/" not in path}
        for path in sorted(folders & awaited):
            place(path, FOLDER)
        for member in stream_conda(archive, self.package.file, threads):
            if (listed := listing.get(member.path)) and member.path not in folders:
                if self.bytecode and not listed.get("prefix_placeholder"):
                    self.bytecode.see(member)
                if "/__pycache__/" not in member.path:
                    place(member.path, self._ready(member.entry, listed))
                    awaited.discard(member.path)
        for path in sorted(awaited - folders):
            raise lacking(KeyError(path))
        for path, script in scripts.items():
            put(path, script)

    def _ready(self, entry: Entry, listed: dict[str, Any]) -> Entry:
        """Return a file with conda's prefix placeholder replaced, and arrange for its SHA-256 to be in `hashes`.

        `listed` is the file's item in info/paths.json. Hard links to one file get the same entry.
        """
        if entry.kind != "file":
            return entry
        if (key := (entry.data, placeholder := listed.get("prefix_placeholder"))) not in self._prepared:
            if placeholder:
                entry = hashed_as_read(relocated(entry, placeholder, self.prefix, listed.get("file_mode")), self.hashes)
            elif isinstance(sha256 := listed.get("sha256"), str):
                self.hashes[entry.data] = sha256
            else:
                entry = hashed_as_read(entry, self.hashes)
            self._prepared[key] = entry
        return self._prepared[key]


def _first_of(members: Iterable[Member], paths: list[str]) -> Tree:
    """Return the archive members at `paths`, and stop reading as soon as all are found."""
    found: Tree = {}
    for member in members:
        if member.path in paths:
            found[member.path] = file(member.entry.read())
            if len(found) == len(paths):
                break
    return found
