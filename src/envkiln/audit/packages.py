"""The packages in an image, as conda, Python's installers and dpkg recorded them."""

import posixpath
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

from packaging.utils import canonicalize_name

from envkiln.audit.contents import File

_DISTRIBUTION = re.compile(
    r"(.*/(?:site|dist)-packages)/[^/]+\.(?:dist-info/METADATA|egg-info(?:/PKG-INFO)?|egg/EGG-INFO/PKG-INFO)"
)


@dataclass(frozen=True, eq=False)
class Package:
    manager: Literal["conda", "pip", "dpkg"]
    """`pip` stands for any Python distribution, whoever installed it."""
    name: str
    version: str
    record: str
    """The path of the file that says so."""
    folder: str
    """Its prefix, or its site-packages."""
    files: Mapping[str, str]
    """Absolute paths, and the start of each one's hash where that is known."""
    requires: tuple[str, ...] = ()

    def __str__(self) -> str:
        return f"{self.name} {self.version}".strip()


def packages_among(files: Mapping[str, File]) -> Iterator[Package]:
    for path, file in files.items():
        if not (record := file.record):
            continue
        folder, name = posixpath.split(path)
        if folder.endswith("/conda-meta"):
            prefix = posixpath.dirname(folder)
            yield Package("conda", record.name, record.version, path, prefix, _beneath(prefix, record.files))
        elif folder == "/var/lib/dpkg/info":
            yield Package("dpkg", name.removesuffix(".list").partition(":")[0], "", path, "/", record.files)
        elif record.name and (match := _DISTRIBUTION.fullmatch(path)):
            listed = files.get(f"{folder}/RECORD", File()).record if name == "METADATA" else None
            owned = _beneath(match[1], listed.files if listed else {})
            yield Package("pip", canonicalize_name(record.name), record.version, path, match[1], owned, record.requires)


def _beneath(folder: str, files: Mapping[str, str]) -> dict[str, str]:
    return {
        posixpath.normpath(posixpath.join(folder, path))
        if path.startswith((".", "/"))
        else f"{folder.rstrip('/')}/{path}": digest
        for path, digest in files.items()
    }
