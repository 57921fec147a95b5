"""Everything that is published for a cell: its image for each architecture, with SBOM and provenance."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from envkiln.build.assemble import CellBuild
from envkiln.build.builder import ImageBuilder
from envkiln.build.inherited import InheritedLayers
from envkiln.build.listing import read_listing
from envkiln.build.status import BuiltImages, inputs_hash
from envkiln.image.artifact import Artifact, attachment_artifact, image_artifact
from envkiln.image.build_labels import build_labels_of
from envkiln.image.oci import Blob, Image
from envkiln.image.run_settings import run_settings
from envkiln.judge.audit.store import examined, lazy_view, passing_scan
from envkiln.judge.scan.contents.components import Component, components_of
from envkiln.judge.testing.kept import KeptResults
from envkiln.layers.job import Watchers
from envkiln.model.lock import Lock
from envkiln.model.release import ReleasedImage, ReleasedLayer
from envkiln.ship.lazy.indexer import LazyIndex
from envkiln.ship.lazy.manifests import attached_index, bundle_with_indexes
from envkiln.ship.publish import provenance, sbom
from envkiln.ship.publish.registry_cache import RegistryCache
from envkiln.spec.cell import Cell


@dataclass(frozen=True)
class DocumentedImage:
    cell: Cell
    lock: Lock
    image: Image
    inputs: str
    sbom: dict[str, Any]
    provenance: dict[str, Any]
    is_tested: bool
    lazy: LazyIndex | None = None

    @cached_property
    def sbom_bytes(self) -> bytes:
        return _bytes(self.sbom)

    @property
    def lazy_version(self) -> str | None:
        return self.lazy.version if self.lazy and self.lazy.ztocs else None

    @property
    def release_entry(self) -> ReleasedImage:
        """Return the image's entry for the release manifest, without its references and tags."""
        return ReleasedImage(
            cell=self.cell.name,
            platform=self.image.platform,
            cuda=self.cell.cuda,
            digest=self.image.digest,
            inputs=self.inputs,
            layers=tuple(ReleasedLayer(digest=layer.digest, size=layer.size) for layer in self.image.layers),
            lock=self.lock,
            tested=self.is_tested,
            build_labels=build_labels_of(self.image),
            run=run_settings(self.image),
            lazy=self.lazy_version,
        )

    @property
    def attachments(self) -> list[Artifact]:
        return [
            attachment_artifact(self.image, sbom.MEDIA_TYPE, "sbom.cdx.json", self.sbom_bytes),
            attachment_artifact(self.image, provenance.MEDIA_TYPE, "provenance.intoto.json", _bytes(self.provenance)),
        ]


@dataclass(frozen=True)
class Publication:
    name: str
    platforms: Sequence[DocumentedImage]

    @cached_property
    def artifacts(self) -> list[Artifact]:
        """Return the artifacts to push: first the image or index, then its attachments."""
        attachments = (artifact for platform in self.platforms for artifact in platform.attachments)
        if any(platform.lazy_version == "v2" for platform in self.platforms):
            top = bundle_with_indexes([(one.image, one.lazy.ztocs if one.lazy else ()) for one in self.platforms])
        else:
            top = image_artifact([platform.image for platform in self.platforms])
        return [top, *attachments, *self.attached_indexes]

    @cached_property
    def attached_indexes(self) -> list[Artifact]:
        indexed = (one for one in self.platforms if one.lazy_version == "v1")
        return [attached_index(one.image, one.lazy.ztocs) for one in indexed if one.lazy]

    @property
    def bundled(self) -> list[str]:
        """Return the digests of the extra manifests that a SOCI v2 index adds beside the images."""
        return sorted(self.artifacts[0].manifests.keys() - {self.digest, *(one.image.digest for one in self.platforms)})

    @property
    def cells(self) -> list[Cell]:
        return [platform.cell for platform in self.platforms]

    @property
    def digest(self) -> str:
        return self.artifacts[0].digest

    @property
    def blob_sizes(self) -> dict[str, int]:
        return {digest: size for artifact in self.artifacts for digest, size in artifact.blob_sizes.items()}


@dataclass(frozen=True)
class Documenter:
    """The writer of images' SBOMs and provenance. The caller must be inside `cache.in_use()`."""

    matrix: Path
    images: BuiltImages
    builder: ImageBuilder
    results: KeptResults

    def built(self, cell: Cell) -> DocumentedImage:
        """Return the cell's built image with its SBOM and provenance.

        The provenance states that envkiln built the image from this lock. So an image that another program copied into
        the layout is first rebuilt and compared.
        """
        build = self.builder.prepare(cell, self.images.locks.current(cell))
        image = self.images.current(cell, rebuild=lambda: build.assemble().image)
        return self._documented(build, image, components_of(image, build.cache, build.reporter))

    def to_publish(self, cell: Cell, layers: RegistryCache, send: Callable[[Blob], None]) -> DocumentedImage:
        """Return the image to publish, with its SBOM and provenance.

        Use the layout's image if it is current. Otherwise build it, reusing layers from the registries. `send` is
        called with each layer that contains only packages, as early as possible.
        """
        builder = replace(self.builder, lend=layers.lend)
        build = builder.prepare(cell, self.images.locks.current(cell))
        state, last = self.images.status(cell, rebuild=lambda: build.assemble().image)
        current = last if state == "current" else None
        if not (image := current and layers.renewed(cell, current)):
            watchers = Watchers(partial(passing_scan, builder.cache, with_packages=True), send)
            labels = build_labels_of(current) if current else None
            image = builder.build([cell], lambda _: watchers, frozen=True, labels=labels)[0].image
            if current and current.digest != image.digest:
                self.results.carry_failures(current, image)
                cause = "because layers that it reused are gone from their registry, or that registry was not given"
                builder.reporter.warn(f"{cell.name} was built again, {cause}; it is now {image.digest}")
        cache, reporter = builder.cache, builder.reporter
        listed = read_listing(builder.layout, cell, image).layers
        of_packages = {one.blob["digest"] for one in listed if one.holds_only_packages}
        for layer in (one for one in image.layers if one.digest in of_packages and one.path.exists()):
            send(layer)
        image = InheritedLayers(cell, cache).whole(image, but_for_loans=True)
        # Audit the image now, while borrowed layers can be read lazily. The gate then finds the result in the cache.
        examined(
            image, cache, reporter, cell.folder.needs, view := lazy_view(image, cache, reporter, cell.folder.needs)
        )
        return self._documented(build, image, components_of(image, cache, reporter, lambda: view().tree))

    def _documented(self, build: CellBuild, image: Image, components: Sequence[Component]) -> DocumentedImage:
        cell, lock = build.cell, build.lock
        inputs = inputs_hash(cell, lock, build.local)
        statement = provenance.provenance(cell, lock, image, inputs, provenance.revision_of(self.matrix))
        bill, is_tested = sbom.sbom(cell, lock, image, components), bool(self.results.of(image))
        return DocumentedImage(cell, lock, image, inputs, bill, statement, is_tested)


def _bytes(document: object) -> bytes:
    return json.dumps(document, indent=1).encode()
