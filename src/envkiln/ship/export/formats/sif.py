"""The SIF format for Apptainer and Singularity: a header, and one squashfs with the settings in /.singularity.d.

`apptainer build` is not used, because it writes a random id and the time into every file, and loses owners without
root.
"""

import struct
import uuid
from pathlib import Path

from envkiln.base.archives.entry import EPOCH, FOLDER, file
from envkiln.image.oci import canonical
from envkiln.ship.export.packing.image import ImageToExport, exports
from envkiln.ship.export.packing.squashfs import write_squashfs

SUFFIX = ".sif"

_HOME = ".singularity.d"
# Apptainer's `--nv` mounts the driver's libraries in this folder.
_DRIVER_PATH = f'export LD_LIBRARY_PATH="${{LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}}/{_HOME}/libs"\n'

# Version 01 of the Singularity Image Format: a header, a table of descriptors, and the objects that they describe.
_HEADER = struct.Struct("<32s10s3s3s16s8q")
_DESCRIPTOR = struct.Struct("<i?3I7q128s384s")
_TABLE_START, _DATA_START = 4096, 32768
_TABLE_ROWS = 48
"""The number of descriptor rows. The unused rows leave room for signatures and overlays."""
_LAUNCH = b"#!/usr/bin/env run-singularity\n"
_ARCHITECTURES = {"amd64": b"02", "arm64": b"04"}
_PARTITION, _JSON = 0x4004, 0x4006
_PRIMARY_SQUASHFS = struct.pack("<2i", 1, 2)
_FIRST_GROUP = 0xF0000001


def write(source: ImageToExport, path: Path) -> None:
    # Apptainer relies on these file names. For example, it applies `--env` after 99-base.sh.
    environment = {
        f"/{_HOME}/env/10-docker2singularity.sh": exports(source.image.env),
        f"/{_HOME}/env/90-environment.sh": "",
        f"/{_HOME}/env/99-base.sh": _DRIVER_PATH,
    }
    runscript, labels = f"#!/bin/sh\n{source.start_script}", source.image.settings.get("Labels") or {}
    added = {name[1:]: file(text.encode()) for name, text in environment.items()} | {
        f"{_HOME}/runscript": file(runscript.encode(), executable=True),
        f"{_HOME}/labels.json": file(canonical(labels)),
        f"{_HOME}/libs": FOLDER,
    }
    write_squashfs(source, added, path, offset=_DATA_START)
    # With this metadata, `apptainer inspect` doesn't need to start a container.
    attributes = {"labels": labels, "environment": environment, "runscript": runscript}
    _wrap(path, source, canonical({"type": "container", "data": {"attributes": attributes}}))
    path.chmod(0o755)


def _wrap(path: Path, source: ImageToExport, metadata: bytes) -> None:
    """Add the SIF header and metadata to a file that already has a squashfs at `_DATA_START`."""
    architecture, end = _ARCHITECTURES[source.image.architecture], path.stat().st_size
    rows = [
        _descriptor(1, _PARTITION, _DATA_START, end - _DATA_START, extra=_PRIMARY_SQUASHFS + architecture),
        _descriptor(2, _JSON, end, len(metadata), name=b"inspect-metadata.json"),
    ]
    header = _HEADER.pack(
        *(_LAUNCH, b"SIF_MAGIC", b"01", architecture),
        *(uuid.uuid5(uuid.NAMESPACE_URL, source.image.digest).bytes, EPOCH, EPOCH),  # id, created, changed
        *(_TABLE_ROWS - len(rows), _TABLE_ROWS, _TABLE_START, _TABLE_ROWS * _DESCRIPTOR.size),  # free, all, start, size
        *(_DATA_START, end + len(metadata) - _DATA_START),
    )
    with path.open("r+b") as stream:
        stream.write((header.ljust(_TABLE_START, b"\0") + b"".join(rows)).ljust(_DATA_START, b"\0"))
        stream.seek(end)
        stream.write(metadata)


def _descriptor(number: int, kind: int, start: int, size: int, name: bytes = b"", extra: bytes = b"") -> bytes:
    return _DESCRIPTOR.pack(
        *(kind, True, number, _FIRST_GROUP, 0),  # kind, is used, id, group, linked id
        *(start, size, size),  # the last with padding
        *(EPOCH, EPOCH, 0, 0, name, extra),  # created, changed, uid, gid
    )
