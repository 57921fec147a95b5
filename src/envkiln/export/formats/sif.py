"""For Apptainer and Singularity: a header, and one squashfs with the image's settings in /.singularity.d.

`apptainer build` is not used: it writes a random id and the time into every file, and loses owners without root.
"""

import json
import struct
import uuid
from pathlib import Path

from envkiln.archives.entry import EPOCH, FOLDER, Tree, file
from envkiln.archives.trees import under
from envkiln.export.squashfs import write_squashfs
from envkiln.export.subject import Subject, exports

SUFFIX = ".sif"

# Version 01 of the Singularity Image Format.
_HEADER = struct.Struct("<32s10s3s3s16s8q")
_DESCRIPTOR = struct.Struct("<i?3I7q128s384s")
_PARTITION = struct.Struct("<2i3s")
_LAUNCH = b"#!/usr/bin/env run-singularity\n"
_ARCHITECTURES = {"amd64": b"02", "arm64": b"04"}
_IS_PARTITION, _FIRST_GROUP, _SQUASHFS, _PRIMARY_SYSTEM = 0x4004, 0xF0000001, 1, 2
_SLOTS = 48
"""Of descriptors. The spare ones are for signatures and overlays."""
_SLOTS_START, _DATA_START = 4096, 32768

# `--nv` mounts the driver's libraries there.
_DRIVER_PATH = 'export LD_LIBRARY_PATH="${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}/.singularity.d/libs"\n'


def write(subject: Subject, path: Path) -> None:
    write_squashfs(subject, under(".singularity.d", _settings(subject)), path, offset=_DATA_START)
    architecture = _ARCHITECTURES[subject.image.config["architecture"]]
    size = path.stat().st_size - _DATA_START
    identity = uuid.uuid5(uuid.NAMESPACE_URL, subject.image.digest).bytes
    slots = (_SLOTS - 1, _SLOTS, _SLOTS_START, _SLOTS * _DESCRIPTOR.size)  # free, all, start, bytes
    header = _HEADER.pack(_LAUNCH, b"SIF_MAGIC", b"01", architecture, identity, EPOCH, EPOCH, *slots, _DATA_START, size)
    descriptor = _DESCRIPTOR.pack(
        *(_IS_PARTITION, True, 1, _FIRST_GROUP, 0),  # kind, is used, id, group, linked id
        *(_DATA_START, size, size),  # start, bytes, bytes with padding
        *(EPOCH, EPOCH, 0, 0, b""),  # created, changed, uid, gid, name
        _PARTITION.pack(_SQUASHFS, _PRIMARY_SYSTEM, architecture),
    )
    with path.open("r+b") as stream:
        stream.write((header.ljust(_SLOTS_START, b"\0") + descriptor).ljust(_DATA_START, b"\0"))
    path.chmod(0o755)


def _settings(subject: Subject) -> Tree:
    """Apptainer knows these names: it applies `--env` after 99-base.sh, for one."""
    scripts = {
        "runscript": subject.start_script,
        "env/10-docker2singularity.sh": exports(subject.image.env),
        "env/90-environment.sh": "",
        "env/99-base.sh": _DRIVER_PATH,
    }
    labels = json.dumps(subject.settings.get("Labels") or {}, indent=2, sort_keys=True)
    return {
        **{name: file(f"#!/bin/sh\n{text}".encode(), executable=True) for name, text in scripts.items()},
        "labels.json": file(labels.encode()),
        "libs": FOLDER,
    }
