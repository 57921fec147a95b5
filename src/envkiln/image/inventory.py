"""The packages that are installed in an image, by its own records."""

import posixpath
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

from packaging.utils import canonicalize_name

from envkiln.base.archives.entry import Tree
from envkiln.base.archives.trees import resolved
from envkiln.image.records import DPKG_STATUS, PYTHON_METADATA, PackageRecord, Records, record_parser

_DISTRIBUTION = re.compile(rf"(.*?)/[^/]+(?:{PYTHON_METADATA})")
_DPKG_LISTS = "/var/lib/dpkg/info"


@dataclass(frozen=True, eq=False)
class InstalledPackage:
    manager: Literal["conda", "pip", "dpkg"]
    """`pip` stands for any Python distribution, whoever installed it."""
    name: str
    """Normalised, for a Python distribution."""
    record: PackageRecord
    record_path: str
    folder: str
    """Its prefix, or the folder that Python would import it from."""
    files: Mapping[str, str]
    """Absolute paths, and the start of each one's hash where that is known."""

    @property
    def version(self) -> str:
        return self.record.version

    def __str__(self) -> str:
        return f"{self.name} {self.version}".strip()


def installed_packages(records: Mapping[str, Records]) -> Iterator[InstalledPackage]:
    """From the records of an image, by their paths. It includes the distributions that others have vendored."""
    yield from _debian(records)
    for path, found in records.items():
        folder = posixpath.dirname(path)
        for record in (record for record in found if record.name):
            if folder.endswith("/conda-meta"):
                prefix = posixpath.dirname(folder)
                yield InstalledPackage("conda", record.name, record, path, prefix, _beneath(prefix, record.files))
            elif match := _DISTRIBUTION.fullmatch(path):
                listed = records.get(f"{folder}/RECORD", ()) if path.endswith("/METADATA") else ()
                files = _beneath(match[1], listed[0].files if listed else {})
                yield InstalledPackage("pip", canonicalize_name(record.name), record, path, match[1], files)


def inventory_of(tree: Tree) -> list[InstalledPackage]:
    """Of an unpacked image."""
    parsers = ((path, parse) for path in tree if (parse := record_parser(f"/{path}")))
    entries = ((path, parse, tree.get(resolved(path, tree))) for path, parse in parsers)
    return list(installed_packages({f"/{path}": parse(entry.read()) for path, parse, entry in entries if entry}))


def _debian(records: Mapping[str, Records]) -> Iterator[InstalledPackage]:
    for record in records.get(DPKG_STATUS, ()):
        lists = (f"{_DPKG_LISTS}/{name}.list" for name in (f"{record.name}:{record.architecture}", record.name))
        files = next((records[path][0].files for path in lists if records.get(path)), {})
        yield InstalledPackage("dpkg", record.name, record, DPKG_STATUS, "/", files)


def _beneath(folder: str, files: Mapping[str, str]) -> dict[str, str]:
    return {
        posixpath.normpath(posixpath.join(folder, path))
        if path.startswith((".", "/"))
        else f"{folder.rstrip('/')}/{path}": digest
        for path, digest in files.items()
    }
