"""Replaces a rendered Packer template, keeping the user's files and Packer's output in the same folder."""

import json
import os
from contextlib import suppress
from pathlib import Path

from envkiln.base.atomic import write_atomically
from envkiln.base.errors import InputError, shown
from envkiln.base.hashing import file_sha256

_LISTING = ".rendered"
"""The file that lists, with checksums, the files that envkiln wrote and so may replace or remove."""
_IMAGES = "envkiln/images"


def replace_rendered(folder: Path, draft: Path) -> None:
    """Move the files of `draft` into `folder`. Raise instead of overwriting or removing a file that was edited."""
    new = {name: _checksum(draft, name) for name in _files(draft)}
    listed = _listed(folder, new)
    there = {name: _checksum(folder, name) for name in _files(folder, among={*listed, *new})}
    for name in sorted(there):
        if there[name] not in (*listed.get(name, ()), new.get(name)):
            cause = f"{shown(folder / name)} is in the way: `cloud render` didn't write it, or it was edited"
            raise InputError(cause, hint="move it away, and put your changes under `packer:` in cloud.yaml")
    # List both old and new checksums first, so that after a kill the next run still recognises its own files.
    _write_listing(folder, {name: [there.get(name), new.get(name)] for name in {*there, *new}})
    for name in there.keys() - new.keys():
        (folder / name).unlink()
    for path in (path for path in draft.rglob("*") if path.is_dir()):
        (folder / path.relative_to(draft)).mkdir(parents=True, exist_ok=True)
    for name in new:
        os.replace(draft / name, folder / name)
    _write_listing(folder, {name: [checksum] for name, checksum in new.items()})


def _listed(folder: Path, new: dict[str, str]) -> dict[str, list[str]]:
    with suppress(FileNotFoundError, ValueError, TypeError, AttributeError):
        return {name: list(sums) for name, sums in json.loads((folder / _LISTING).read_bytes()).items()}
    # Older versions of envkiln wrote no list, so recognise their files by name.
    names = (name for name in _files(folder) if name in new or os.path.dirname(name) == _IMAGES)
    return {name: [_checksum(folder, name)] for name in names}


def _write_listing(folder: Path, listing: dict[str, list[str | None]]) -> None:
    write_atomically(folder / _LISTING, json.dumps(listing, sort_keys=True, indent=1).encode())


def _files(folder: Path, among: set[str] | None = None) -> list[str]:
    names = (str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())
    return [name for name in names if among is None or name in among]


def _checksum(folder: Path, name: str) -> str:
    """Return a file's SHA-256, or a constant for an image archive, which nobody edits and which is slow to hash."""
    return "archive" if os.path.dirname(name) == _IMAGES and name.endswith(".tar") else file_sha256(folder / name)
