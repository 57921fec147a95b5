"""Lists the packages that are installed in an image, from conda-meta, .dist-info and dpkg's database."""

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
    """The package manager. `pip` stands for any Python distribution, whichever tool installed it."""
    name: str
    """The package's name, which is normalised for a Python distribution."""
    record: PackageRecord
    record_path: str
    folder: str
    """The package's prefix, or for a Python distribution the folder that it is imported from."""
    files: Mapping[str, str]
    """The absolute paths of the package's files, each with the start of its SHA-256 if that is known."""

    @property
    def version(self) -> str:
        return self.record.version

    def __str__(self) -> str:
        return f"{self.name} {self.version}".strip()


def installed_packages(records: Mapping[str, Records]) -> Iterator[InstalledPackage]:
    """Yield an image's conda, Python and Debian packages, including distributions vendored inside others.

    `records` has the parsed metadata files, such as conda-meta/*.json and METADATA, by path.
    """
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
    """Return the packages that are installed in an unpacked image."""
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
