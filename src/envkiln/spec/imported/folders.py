"""Chooses which files to import from a project's folder, so that the result matches the project's own installation."""

import os
import re
from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from envkiln.base.errors import InputError, shown
from envkiln.spec.imported.lines.declared import NoPackageList
from envkiln.spec.imported.parsed import ParsedFile
from envkiln.spec.imported.reading import formats, kinds_hint

_FOR_A_SIDE_JOB = re.compile(
    r"(^|[-_.])(dev(el(op(ment)?)?)?|test(s|ing)?|docs?|extras?|optional|lint|ci|build|examples?"
    r"|win(dows)?|mac(os)?|osx)[-_.]"
)
_ONLY_AN_INTERPRETER = {"python", "pip", "setuptools", "wheel"}


class ChosenFiles(NamedTuple):
    first: Path
    also: list[Path]
    left_out: list[Path]


def files_in(folder: Path) -> list[Path]:
    """Return the folder's files that may describe an environment.

    The most exact come first, and files for side jobs such as tests or docs come last.
    """
    found = list(dict.fromkeys(path for kind in formats() for glob in kind.NAMES for path in _matching(folder, glob)))
    if not found:
        raise InputError(f"{shown(folder)} has no file that describes an environment", hint=kinds_hint())
    return sorted(found, key=lambda path: bool(_FOR_A_SIDE_JOB.search(path.name.lower())))


def choose_files(folder: Path, parse: Callable[[Path], ParsedFile], *, has_choices: bool) -> ChosenFiles:
    """Choose the first file in the folder that lists packages, plus any files that complete it.

    `has_choices` is true if the user chose extras or groups.
    """
    paths, bare = files_in(folder), list[ParsedFile]()
    for file in _readable(paths, parse):
        if _names(file) - _ONLY_AN_INTERPRETER or (has_choices and file.declared.is_lock):
            taken = [file, *_partners(file, paths, parse)]
            # An environment.yml or a pyproject.toml with no packages may still say which Python is meant.
            others = [one for one in bare if _says_more(one, has_choices)]
            taken += others if not file.declared.is_lock else []
            break
        bare.append(file)
    else:
        # If no file could be read, reading the first one again raises its error.
        taken = [next((one for one in bare if not one.declared.is_lock), None) or parse(paths[0])]
    # Extras and groups apply to the first file, so put the TOML file first if the user chose any.
    first, *also = sorted(
        (file.path for file in taken), key=lambda path: not (has_choices and path.suffix.lower() == ".toml")
    )
    read = {
        os.path.abspath(path)
        for file in taken
        for path in (file.path, *file.declared.files)
        if not file.declared.is_lock
    }
    return ChosenFiles(first, also, [path for path in paths if path != first and os.path.abspath(path) not in read])


def _readable(paths: list[Path], parse: Callable[[Path], ParsedFile]) -> Iterator[ParsedFile]:
    """Yield the parsed files, skipping those that list no packages.

    A damaged file raises an error, because skipping it would lose its pins.
    """
    for path in paths:
        try:
            yield parse(path)
        except NoPackageList:
            continue


def _partners(file: ParsedFile, paths: list[Path], parse: Callable[[Path], ParsedFile]) -> Iterator[ParsedFile]:
    """Yield the requirements.txt beside a pyproject.toml, if the two list a package in common.

    Such a requirements.txt pins or completes the project's dependencies, so both files are imported.
    """
    read = set(map(os.path.abspath, file.paths))
    beside = [path for path in paths if path.name.lower() == "requirements.txt" and os.path.abspath(path) not in read]
    if file.path.name.lower() == "pyproject.toml" and not file.conda:
        yield from (other for other in _readable(beside, parse) if _names(other) & {*_names(file), ""})


def _says_more(file: ParsedFile, has_choices: bool) -> bool:
    declared = file.declared
    has_settings = declared.python or file.conda or declared.indexes or declared.constraints or declared.overrides
    return not declared.is_lock and bool(has_settings or has_choices)


def _names(file: ParsedFile) -> set[str]:
    """Return the names of the packages that a file lists. A URL or path counts as "", and options are ignored."""
    pip = (line for line in file.pip if not line.text.startswith("-") or line.text.startswith(("-e", "--editable")))
    return {*(line.name for line in file.conda), *(line.name for line in pip)}


def _matching(folder: Path, glob: str) -> list[Path]:
    """Return the files that match a glob, ignoring case.

    The shortest name comes first, because a longer one is usually a variant of it.
    """
    inner, _, name = glob.rpartition("/")
    found = (path for path in (folder / inner).glob("*") if fnmatchcase(path.name.lower(), name) and path.is_file())
    return sorted(found, key=lambda path: (len(path.stem), path.name))
