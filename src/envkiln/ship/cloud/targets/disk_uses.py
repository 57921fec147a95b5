"""Finds what on this host uses a qcow2 disk."""

import fcntl
import os
import struct
from collections.abc import Sequence
from pathlib import Path

_HEADER = struct.Struct(">4sIQI")
"""The start of a qcow2 header: magic, version, and the offset and length of the backing file's name."""
_LONGEST_NAME = 1023


def local_uses(disks: Sequence[str]) -> dict[str, str]:
    """Map the path of each qcow2 disk that is in use to a description of what uses it.

    Another disk that has it as a backing file is found only if a VM has that disk open, or it is in the same folder.
    """
    by_real_path = {Path(disk).resolve(): disk for disk in disks}
    uses = {}
    for path in (path for folder in {Path(disk).parent for disk in disks} for path in folder.iterdir()):
        if path.is_file() and (backing := _backing_file(path)) in by_real_path:
            uses[by_real_path[backing]] = f"the backing file of {path.name}"
    return uses | {disk: "open in a virtual machine" for disk in disks if _is_locked(disk)}


def _backing_file(path: Path) -> Path:
    """Return the path of a qcow2 file's backing file, or an empty path if it has none."""
    with path.open("rb") as file:
        magic, _, offset, length = _HEADER.unpack(file.read(_HEADER.size).ljust(_HEADER.size, b"\0"))
        if magic != b"QFI\xfb" or not 0 < offset < path.stat().st_size:
            return Path()
        file.seek(offset)
        return (path.parent / os.fsdecode(file.read(min(length, _LONGEST_NAME)).partition(b"\0")[0])).resolve()


def _is_locked(disk: str) -> bool:
    """Return whether QEMU has the disk open, directly or as a backing file.

    This tests QEMU's lock without taking it.
    """
    question = struct.pack("hhqqi4x", fcntl.F_WRLCK, os.SEEK_SET, 0, 0, 0)
    with open(disk, "rb") as file:
        return bool(struct.unpack_from("h", fcntl.fcntl(file, fcntl.F_GETLK, question))[0] != fcntl.F_UNLCK)
