"""All that is published for a cell: its image on each platform, and what is said about each."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from envkiln.build.assemble import assemble
from envkiln.build.inputs import inputs_hash
from envkiln.lock.model import Lock
from envkiln.oci.image import Image
from envkiln.project import Project
from envkiln.publish import provenance, sbom
from envkiln.publish.installed import installed_in
from envkiln.publish.parcel import Parcel, attachment_parcel, image_parcel
from envkiln.spec.cell import Cell


@dataclass(frozen=True)
class Described:
    cell: Cell
    lock: Lock
    image: Image
    inputs: str
    sbom: dict[str, Any]
    provenance: dict[str, Any]

    @property
    def attachments(self) -> list[Parcel]:
        return [
            attachment_parcel(self.image, sbom.MEDIA_TYPE, "sbom.cdx.json", _bytes(self.sbom)),
            attachment_parcel(self.image, provenance.MEDIA_TYPE, "provenance.intoto.json", _bytes(self.provenance)),
        ]


@dataclass(frozen=True)
class Shipment:
    name: str
    platforms: Sequence[Described]

    @cached_property
    def parcels(self) -> list[Parcel]:
        """The image or index, and then its attachments."""
        attachments = (parcel for each in self.platforms for parcel in each.attachments)
        return [image_parcel([each.image for each in self.platforms]), *attachments]

    @property
    def digest(self) -> str:
        return self.parcels[0].digest

    @property
    def blob_sizes(self) -> dict[str, int]:
        return {digest: size for parcel in self.parcels for digest, size in parcel.blob_sizes.items()}


def described(project: Project, cell: Cell) -> Described:
    """The cell's built image, which must be the one that its spec and lock give now. The cache is in use."""
    lock, built = project.current_lock(cell), project.image(cell)
    image = assemble(cell, lock, project.kiln(cell, lock)).image
    if image.digest != built.digest:
        hint = f"run `envkiln build {cell.name}`, and test the result"
        raise cell.error(f"has changed since it was built for {cell.platform}", hint=hint)
    return described_image(project, cell, lock, image)


def described_image(project: Project, cell: Cell, lock: Lock, image: Image) -> Described:
    inputs, installed = inputs_hash(cell, lock), installed_in(image, project.cache, project.reporter)
    statement = provenance.provenance(cell, lock, image, inputs, provenance.revision_of(project.matrix))
    return Described(cell, lock, image, inputs, sbom.sbom(cell, lock, image, installed), statement)


def _bytes(document: object) -> bytes:
    return json.dumps(document, indent=1).encode()
