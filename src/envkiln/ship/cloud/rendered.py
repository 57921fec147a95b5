"""Replaces a rendered template. Users run Packer in its folder, so it may also hold their files and Packer's output."""

import json
import os
from contextlib import suppress
from pathlib import Path

from envkiln.base.atomic import write_atomically
from envkiln.base.errors import InputError, shown
from envkiln.base.hashing import file_sha256

_LISTING = ".rendered"
"""It has the checksums of the files that are ours to replace and to remove."""
_IMAGES = "envkiln/images"


def replace_rendered(folder: Path, draft: Path) -> None:
    """Move the files of `draft` into `folder`. Only files that are still as a render left them are lost."""
    new = {name: _checksum(draft, name) for name in _files(draft)}
    listed = _listed(folder, new)
    there = {name: _checksum(folder, name) for name in _files(folder, among={*listed, *new})}
    for name in sorted(there):
        if there[name] not in (*listed.get(name, ()), new.get(name)):
            cause = f"{shown(folder / name)} is in the way, since it is not as `cloud render` wrote it"
            raise InputError(cause, hint="move it away; lasting changes go into `packer:` in cloud.yaml")
    # A run that is killed must leave no file that the next one would take for the user's.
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
    # An earlier envkiln wrote no list, so the names must tell.
    names = (name for name in _files(folder) if name in new or os.path.dirname(name) == _IMAGES)
    return {name: [_checksum(folder, name)] for name in names}


def _write_listing(folder: Path, listing: dict[str, list[str | None]]) -> None:
    write_atomically(folder / _LISTING, json.dumps(listing, sort_keys=True, indent=1).encode())


def _files(folder: Path, among: set[str] | None = None) -> list[str]:
    names = (str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())
    return [name for name in names if among is None or name in among]


def _checksum(folder: Path, name: str) -> str:
    """Nobody edits an image's archive, and hashing it would take long."""
    return "archive" if os.path.dirname(name) == _IMAGES and name.endswith(".tar") else file_sha256(folder / name)
