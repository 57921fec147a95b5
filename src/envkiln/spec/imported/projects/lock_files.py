"""Helpers that the readers of uv.lock, poetry.lock and pylock.toml share."""

import re

from packaging.version import InvalidVersion, Version

from envkiln.base.errors import too_new
from envkiln.spec.imported.lines.declared import Note, UserFile
from envkiln.spec.imported.projects.dependency import Dependency, normalized
from envkiln.spec.imported.projects.pip_collector import checkable_hashes
from envkiln.spec.imported.projects.pythons import pythons_of
from envkiln.spec.imported.projects.toml_values import TomlValue, parse_toml

_FILE_LINE = re.compile(r'^ *\{ ?(?:file|url) = "[^"\n]*", hash = "(sha256:[0-9a-f]{64})"[^{}\n]*\},$', re.MULTILINE)


def parse_lock(file: UserFile) -> TomlValue:
    """Parse a uv.lock or poetry.lock.

    Lines that describe a wheel or sdist are first reduced to their hash, because they make up most of the file and are
    slow to parse.
    """
    return parse_toml(file.path, _FILE_LINE.sub(r"'\1',", file.text))


def check_format(version: TomlValue, newest: int) -> None:
    """Raise InputError if the major number of a lock's format version is greater than `newest`."""
    if (major := re.match(r"[0-9]{1,9}", str(version.data))) and int(major[0]) > newest:
        raise too_new("the file", "format", int(major[0]), newest, version.file)


def version_in(value: TomlValue) -> Version:
    try:
        return Version(value.text())
    except InvalidVersion:
        raise value.error(f"{str(value.text())!r} is not a version", "write it like 1.2.3") from None


def limited_to_files(package: TomlValue, files: list[TomlValue]) -> Dependency:
    """Convert a package in another tool's lock to a dependency that accepts only the hashes of its locked `files`.

    The caller adds the version or URL.
    """
    hashes = (file["hash"].text("") if file.is_table else file.text() for file in files)
    return Dependency(normalized(package["name"].text()), package["name"].origin, hashes=checkable_hashes(hashes))


def own_package_note(name: str, at: TomlValue) -> Note:
    return Note(at.origin, f"the project's own package, {name}, is left out unless `pip` names its folder")


def check_platform(environments: TomlValue, file: UserFile, hint: str) -> None:
    """Raise InputError if a lock is limited to environment markers that exclude the cell's architecture or Linux."""
    markers = environments.texts()
    if markers and not any(pythons_of(marker, file.platform) for marker in markers):
        raise environments.error(f"the lock was not made for {file.platform}", hint)
