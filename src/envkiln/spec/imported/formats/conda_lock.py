"""Reads conda-lock.yml, and versions 1 to 3 of pixi.lock, which have the same format."""

import re
from pathlib import Path

from envkiln.base.errors import InputError, Origin, suggest
from envkiln.spec.imported.lines.declared import Declared, LockSource, UserFile
from envkiln.spec.imported.lines.generated import (
    GeneratedMapping,
    nothing_for_the_platform,
    read_generated,
    regenerate_hint,
)
from envkiln.spec.imported.lines.pinned_files import (
    CondaFile,
    address_line,
    channels_in_order,
    is_on_the_public_index,
    version_line,
)
from envkiln.spec.language.document import Text
from envkiln.spec.language.fields import Line

DESCRIPTION = "conda-lock.yml"
RANK = 4
LARGEST_MB = 50
NAMES = ("conda-lock.yml", "conda-lock.yaml", "*.conda-lock.yml", "*.conda-lock.yaml")

_MAIN = "main"


class _CondaLockAddress(GeneratedMapping):
    url: Line


class _CondaLockHashes(GeneratedMapping):
    md5: Line | None = None
    sha256: Line | None = None


class _CondaLockPackage(GeneratedMapping):
    name: Line
    version: Line
    manager: Line
    platform: Line
    url: Line
    hash: _CondaLockHashes | None = None
    source: _CondaLockAddress | None = None
    category: Line | None = None


class _CondaLockMetadata(GeneratedMapping):
    channels: tuple[_CondaLockAddress, ...] = ()
    sources: tuple[Line, ...] = ()


class _CondaLockFile(GeneratedMapping):
    metadata: _CondaLockMetadata
    package: tuple[_CondaLockPackage, ...]


def recognises(path: Path, text: str) -> bool:
    has_its_keys = all(re.search(rf"^{key}:", text, re.MULTILINE) for key in ("version", "metadata", "package"))
    return has_its_keys or any(map(path.match, NAMES))


def read(file: UserFile) -> Declared:
    subdir, is_pixis = file.platform.conda_subdir, file.path.name == "pixi.lock"
    command = "pixi lock" if is_pixis else "conda-lock"
    lock = read_generated(file, _CondaLockFile, range(1, 4), command)
    categories = _categories(file, lock)
    if not (packages := [package for package in lock.package if package.platform == subdir]):
        hint = f"run `pixi workspace platform add {subdir}`" if is_pixis else f"run `conda-lock --platform {subdir}`"
        raise nothing_for_the_platform(
            file, "the lock", {one.platform for one in lock.package}, hint, Origin(file.path)
        )
    declared, channels = Declared(is_lock=True), []
    for package in (package for package in packages if (package.category or _MAIN) in categories):
        hashes = package.hash or _CondaLockHashes()
        if package.manager in ("pip", "pypi"):
            declared.pip.append(_pip_line(package, hashes.sha256))
        elif package.manager != "conda":
            cause = f"unknown manager '{package.manager}'"
            raise InputError(cause, hint=regenerate_hint(command), origin=package.manager.origin)
        elif not package.name.startswith("__"):  # Such as __glibc, which describes the host.
            conda = CondaFile(package.url)
            declared.conda.append(conda.line(hashes.sha256, hashes.md5))
            channels.append(conda.channel)
    # The lock lists a package once for each of its categories, so remove the duplicates.
    declared.conda, declared.pip = list(dict.fromkeys(declared.conda)), list(dict.fromkeys(declared.pip))
    declared.channels = channels_in_order([channel.url for channel in lock.metadata.channels], channels)
    # Compare the lock with its source only if that is a single YAML file. conda-lock reads a pyproject.toml by its own
    # rules, and lets the last of several files override the others.
    if len(sources := lock.metadata.sources) == 1 and sources[0].endswith((".yml", ".yaml")):
        declared.made_from.append(LockSource(sources[0].as_path(), command))
    return declared


def _categories(file: UserFile, lock: _CondaLockFile) -> set[str]:
    """Return the conda-lock categories to install: `main`, which the others build on, and those chosen as groups or
    extras.
    """
    known = {_MAIN, *(package.category for package in lock.package if package.category)}
    for chosen in (*file.groups, *file.extras):
        if chosen not in known:
            cause = f"{file.path.name} has no category '{chosen}'"
            raise InputError(cause, hint=suggest(chosen, known), origin=chosen.origin)
    return {_MAIN, *file.groups, *file.extras}


def _pip_line(package: _CondaLockPackage, sha256: Text | None) -> Text:
    """Return the pip line for a locked package.

    The lock names no index, so a file that is not on PyPI is pinned by its URL.
    """
    if package.url.startswith("git+"):
        return address_line(package.name, package.url)  # Its "sha256" is the commit.
    if package.source:
        return address_line(package.name, package.source.url, sha256)
    if is_on_the_public_index(package.url):
        return version_line(package.name, package.version, package.url, sha256)
    return address_line(package.name, package.url, sha256)
