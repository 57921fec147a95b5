"""Records a published image's layers in the registry, so that other machines can reuse them.

The record also has what builds, audits and SBOMs need to know about each layer, so they need not download it.
"""

import io
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from envkiln.base.archives.tar import tar_chunks
from envkiln.base.errors import EnvkilnError
from envkiln.base.progress import Reporter
from envkiln.base.threads import side_by_side
from envkiln.build.listing import Listing, read_listing
from envkiln.image.artifact import documents_artifact
from envkiln.image.layout import Layout
from envkiln.image.loan import Loan, on_trust, told
from envkiln.image.oci import Blob, Image, digest_of
from envkiln.image.unpacked import Unpacked
from envkiln.judge.audit.store import audit_name, scan_name
from envkiln.judge.scan.contents.components import components_name
from envkiln.layers.cached import CLAIMS, claims_name
from envkiln.layers.outline import outline_name
from envkiln.model.layer_record import LayerRecord, RecordedBlob, RecordedLayer
from envkiln.model.release_record import ARTIFACT_TYPE
from envkiln.ship.publish.names import layers_tag
from envkiln.ship.publish.registry_cache import RegistryCache, host_of
from envkiln.ship.publish.upload import Upload
from envkiln.spec.cell import Cell
from envkiln.store.cache import Cache, Kind

_BUNDLE_TYPE = "application/octet-stream"
"""A generic media type, because GitLab accepts only types that are on its list."""
_LARGEST_STAND_IN_BUILD = 8 << 20
_BUNDLES_AT_ONCE = 4

_Facts = Mapping[str, bytes | None]


@dataclass(frozen=True)
class LayerRecorder:
    """The writer of the records that map recipes to a published image's layers, so that other machines can reuse them.

    It is only given images that have passed the gate.
    """

    layers: RegistryCache
    layout: Layout
    cache: Cache
    reporter: Reporter

    def record(self, upload: Upload) -> None:
        """Store in the registry which recipe made each layer of the published image, so other machines can reuse them.

        A failure is only a warning, as the image is already published.
        """
        try:
            for platform in upload.publication.platforms:
                self._record(platform.cell, platform.image, platform.lazy.by_key if platform.lazy else {}, upload)
        except EnvkilnError as error:
            self.reporter.warn(f"other machines can't reuse the layers in {upload.repository}: {error.cause}")

    def _record(self, cell: Cell, image: Image, ztocs: Mapping[str, Blob], upload: Upload) -> None:
        listing, repository = read_listing(self.layout, cell, image), upload.repository
        layers, published = [*_recorded_layers(image, listing), *_recorded_ztocs(ztocs)], upload.publication.digest
        names = {audit_name(image, cell.folder.needs), components_name(image)}
        if (old := self.layers.newest_record(cell, repository)) and old.image == published:
            has_names = names <= {name for bundle in old.facts.values() for name in bundle}
            if has_names and {one.key for one in layers} <= {one.key for one in old.layers}:
                return
        folders = {one.blob["digest"]: one.folder for one in listing.layers}

        def bundle(layer: Blob | None) -> tuple[bytes, tuple[str, ...]]:
            facts = self._of_layer(layer, folders.get(layer.digest)) if layer else self._of_image(cell, image, listing)
            known = {name: data for name, data in facts.items() if data is not None}
            data = _zipped(known)
            # A registry that has a damaged copy of a blob ignores new uploads of it, so give the bundle a new digest.
            while (host_of(repository), digest_of(data)) in self.layers.damaged:
                data = _zipped(known, comment=digest_of(data))
            return data, tuple(known)

        bundles = dict(side_by_side(bundle, [*image.layers, None], _BUNDLES_AT_ONCE))
        facts = {digest_of(data): held for data, held in bundles.items()}
        record = LayerRecord(image=published, date=datetime.now(UTC), layers=tuple(layers), facts=facts)
        text = record.model_dump_json(exclude_defaults=True).encode()
        documents = [(ARTIFACT_TYPE, text), *((_BUNDLE_TYPE, data) for data in bundles)]
        tag = layers_tag(published, cell.name, image.platform, record.date, digest_of(text))
        self.layers.registry.push(documents_artifact(ARTIFACT_TYPE, documents, {}), repository, lambda _: None, tag)

    def _of_layer(self, layer: Blob, folder: str | None) -> _Facts:
        made_here = self.cache.intact("layers", folder) if folder and not layer.loan else None
        return {
            scan_name(layer): self._known("audits", scan_name(layer), layer.loans),
            outline_name(layer): self._known("notes", outline_name(layer), layer.loans),
            claims_name(layer): _read(made_here / CLAIMS) if made_here else told(layer.loans, claims_name(layer)),
        }

    def _of_image(self, cell: Cell, image: Image, listing: Listing) -> _Facts:
        entries: list[tuple[Kind, str]] = [("audits", audit_name(image, cell.folder.needs))]
        entries += (("notes", name) for name in (components_name(image), listing.conflicts) if name)
        facts = {name: self._known(kind, name, image.loans) for kind, name in entries}
        return facts | {name: self._stand_in_build(key) or told(image.loans, name) for name, key in listing.stand_ins}

    def _known(self, kind: Kind, name: str, loans: list[Loan]) -> bytes | None:
        path = self.cache.intact(kind, on_trust(name, loans)) or self.cache.intact(kind, name)
        return _read(path) or told(loans, name)

    def _stand_in_build(self, key: str) -> bytes | None:
        if not (folder := self.cache.intact("unpacked", key)):
            return None
        tree = Unpacked(folder).tree
        is_small = sum(entry.size for entry in tree.values()) <= _LARGEST_STAND_IN_BUILD
        return b"".join(tar_chunks(tree)) if is_small else None


def _recorded_layers(image: Image, listing: Listing) -> list[RecordedLayer]:
    keyed = [RecordedLayer(blob=RecordedBlob(**one.blob), key=one.key, notes=one.notes) for one in listing.layers]
    listed = {one.blob.digest for one in keyed}
    return keyed + [
        RecordedLayer(blob=RecordedBlob(**one.described)) for one in image.layers if one.digest not in listed
    ]


def _recorded_ztocs(ztocs: Mapping[str, Blob]) -> list[RecordedLayer]:
    """Return record entries that list SOCI's tables of contents as if they were layers, for later publishes."""
    return [
        RecordedLayer(blob=RecordedBlob(**one.described), key=key, notes={} if one.size else {"is_empty": True})
        for key, one in ztocs.items()
    ]


def _read(path: Path | None) -> bytes | None:
    return path.read_bytes() if path else None


def _zipped(facts: Mapping[str, bytes], comment: str = "") -> bytes:
    """Return a zip of cached results about a layer or image, such as its audit scan, given by file name.

    The zip is reproducible, so it is uploaded only once however many images share the layer.
    """
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as bundle:
        bundle.comment = comment.encode()
        for name, data in facts.items():
            is_packed = data.startswith(b"\x1f\x8b")
            bundle.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_STORED if is_packed else zipfile.ZIP_DEFLATED, 1)
    return stream.getvalue()
