"""What is known of a cell once it is built."""

import io
import json
import tarfile
from contextlib import suppress
from typing import Any

from envkiln.archives.decompress import decompressed
from envkiln.archives.entry import BadArchive
from envkiln.audit import Audit, audit_image, cached_audit, essential_kernels
from envkiln.fleet.verdict import Library
from envkiln.lock.request import request_hash
from envkiln.oci.image import Image
from envkiln.plan.records import RECORDS
from envkiln.project import Project
from envkiln.spec.cell import Cell


def image_of_its_lock(project: Project, cell: Cell) -> Image | None:
    """None also for an image of an earlier lock, whose binaries say nothing of the next build's."""
    if not (image := project.layout.get(cell.name, cell.platform.name)):
        return None
    # Compared as plain JSON: validating every lock would take longer than all the rest of a check.
    with suppress(FileNotFoundError, ValueError, TypeError, KeyError, BadArchive, tarfile.TarError):
        locked = json.loads(project.lock_path(cell).read_bytes())
        if locked["spec"] == request_hash(cell) and locked | {"date": None} == _lock_inside(image) | {"date": None}:
            return image
    project.reporter.warn(f"the image of {cell.name} does not match its spec and lock, and is ignored; build it again")
    return None


def libraries_of(image: Image, project: Project, *, may_read: bool) -> list[Library] | None:
    """The libraries with GPU code. None if no audit has read the image, and we may not."""
    audit = cached_audit(image, project.cache)
    audit = audit or (audit_image(image, project.cache, project.reporter) if may_read else None)
    return libraries_in(audit) if audit else None


def libraries_in(audit: Audit) -> list[Library]:
    essential = essential_kernels(audit.kernels)
    return [
        Library(path, each.code_targets, each.ptx_targets, path in essential)
        for path, each in (essential | dict(audit.kernels)).items()
        if each.has_functions
    ]


def _lock_inside(image: Image) -> Any:
    top = image.layers[-1]
    with top.path.open("rb") as stream:
        plain = io.BytesIO(b"".join(decompressed(stream, top.media_type)))
    with tarfile.open(fileobj=plain) as archive:
        return json.load(archive.extractfile(f"{RECORDS}/lock.json") or io.BytesIO())
