"""Rejects a settings file next to the matrix that would be ignored because of a misspelt name or a broken link.

Most of these files are optional. Without this check, `scan.yml` or a broken link would mean "no policy", and the
command would pass.
"""

import os
from collections.abc import Iterator
from pathlib import Path

from envkiln.base.errors import InputError, shown

_FILES = ("audit.yaml", "calls.yaml", "cloud.yaml", "fleet.yaml", "needs.yaml", "scan.yaml")
_FOLDERS = ("features", "profiles")
_SUFFIXES = (".yaml", ".yml")


def require_readable_names(matrix: Path) -> None:
    # If the matrix exists, the user chose its name on purpose, so files with similar names are other matrices.
    files = _FILES if matrix.exists() else (*_FILES, matrix.name)
    by_spelling = {_normalized(name): name for name in files}
    for path in _listed(matrix.parent):
        if (meant := by_spelling.get(_normalized(path.name))) and (path.name != matrix.name or not path.exists()):
            _require_named(path, meant)
        elif (folder := path.name.lower()) in _FOLDERS:
            _require_folder(path, folder)


def has_only_envkilns_files(matrix: Path) -> bool:
    """Return whether the matrix's folder is missing, or contains only what envkiln reads or writes there."""
    # Until there is a matrix, a folder called `features` is more likely the project's own.
    ours = {matrix.name, "matrix.schema.json", *_FILES, *(("locks", *_FOLDERS) if matrix.exists() else ())}
    return all(path.name in ours for path in _listed(matrix.parent))


def _require_folder(folder: Path, meant: str) -> None:
    """Raise if a settings folder, or a YAML file in it, would be ignored for a misspelt name or a broken link.

    `meant` is the folder's correct name. A file may end in .yaml or .yml, but two files may not differ only in that.
    """
    files = [path for path in _listed(folder) if _normalized(path.name).endswith(".yaml") and path.name[0] != "."]
    if files or not folder.exists():
        _require_named(folder, meant)
    names = {path.name for path in files}
    for path in files:
        is_plain = path.name == path.name.lower() and path.suffix in _SUFFIXES
        _require_named(path, path.name if is_plain and _normalized(path.name) not in names else _normalized(path.name))


def _require_named(path: Path, meant: str) -> None:
    if path.name != meant:
        is_taken = meant in os.listdir(path.parent)
        hint = f"merge it into {meant}, or give it another name" if is_taken else f"rename it to {meant}"
        raise InputError(f"{shown(path)} would be ignored, because envkiln expects the name {meant}", hint=hint)
    if path.is_symlink() and not path.exists():
        cause = f"{shown(path)} is a link to {os.readlink(path)}, which does not exist"
        raise InputError(cause, hint="restore what it links to, or delete the link")


def _normalized(name: str) -> str:
    """Return a YAML file's name in lower case and ending in .yaml, without the `.txt` that some editors append."""
    stem, suffix = os.path.splitext(name.lower().strip().removesuffix(".txt"))
    return f"{stem}.yaml" if suffix in _SUFFIXES else name


def _listed(folder: Path) -> Iterator[Path]:
    return (folder / name for name in sorted(os.listdir(folder))) if folder.is_dir() else iter(())
