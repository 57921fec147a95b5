"""Reads and writes an OCI layout: a folder of blobs, with an index that names the images.

Blobs are written before the index refers to them and removed only afterwards, so the layout is always valid.
"""

import json
import re
from collections.abc import Container
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from envkiln.base.archives.entry import BadArchive
from envkiln.base.atomic import link_or_copy, locked, remove_abandoned_drafts, replacing, write_atomically
from envkiln.base.errors import InputError, shown
from envkiln.image.finders import files_in_folder
from envkiln.image.loan import Loan
from envkiln.image.oci import (
    INDEX,
    LAYOUT_VERSION,
    NAME,
    Blob,
    Descriptor,
    Image,
    blob_name,
    descriptor,
    digest_of,
    index_of,
)
from envkiln.image.reader import MALFORMED, LayoutReader
from envkiln.spec.copying.folder import LAYOUT_MARK

DEFAULT_LAYOUT = Path("build/oci")


class Layout:
    def __init__(self, path: Path = DEFAULT_LAYOUT) -> None:
        self.path = path
        self._reader = LayoutReader(files_in_folder(path))

    def require_usable(self) -> None:
        """Raise `InputError` unless the path is an OCI layout, an empty folder, or doesn't exist yet."""
        # Check for an empty folder first, because a concurrent build may write the marker between the two checks.
        is_ours = not any(self.path.glob("[!.]*")) or (self.path / "oci-layout").exists()
        if self.path.is_file() or not is_ours:
            hint = "give --output an empty folder, a new one, or an OCI layout"
            raise InputError(f"{shown(self.path)} is not an OCI layout", hint=hint)
        self._named()

    def put(self, name: str, image: Image, inputs: str | None = None, may_lack: Container[str] = ()) -> None:
        """Store an image under `name`, keeping the images for other architectures that have the same name.

        OCI allows a layout to omit layers. A layer that isn't on disk is omitted if it is borrowed from a registry, or
        if its digest is in `may_lack`, the layers that can be fetched later.
        """
        with locked(self.path / ".lock"):
            self._write(self.path / "oci-layout", LAYOUT_VERSION)
            named = self._named()
            for layer in image.layers:
                if layer.path.exists() or not (layer.loan or layer.digest in may_lack):
                    self._place(layer)
            self._write(self.blob(image.config_digest), image.config_bytes)
            self._write(self.blob(image.digest), image.manifest_bytes)
            if inputs:
                self._write(self._inputs_path(image), "\n".join(sorted({inputs, *self.inputs_of(image)})).encode())
            if lenders := {layer.digest: layer.loan.repository for layer in image.layers if layer.loan}:
                self._write(self._lenders_path(image.digest), json.dumps(lenders).encode())
            else:
                self._lenders_path(image.digest).unlink(missing_ok=True)
            top = self._index_with(name, image)
            self._list([listed for listed in named if _name(listed) != name] + [top | {"annotations": {NAME: name}}])

    def names(self) -> list[str]:
        return list(filter(None, map(_name, self._named())))

    def remove(self, name: str) -> None:
        with locked(self.path / ".lock"):
            self._list([listed for listed in self._named() if _name(listed) != name])

    def get(self, name: str, platform: str, may_lack: Container[str] | None = None) -> Image | None:
        """Return the image with this name and architecture, or None if it is missing, incomplete or unreadable.

        A caller that can download layers passes `may_lack`. The layers with those digests, and layers reused from a
        registry, then needn't be on disk.
        """
        for listed in (listed for listed in self._named() if _name(listed) == name):
            with suppress(BadArchive, *MALFORMED):
                for entry in self._reader.images_under(listed["digest"]):
                    if entry.platform == platform:
                        return self._image(entry.digest, may_lack)
        return None

    def _image(self, digest: str, may_lack: Container[str] | None) -> Image:
        lenders = dict(json.loads(path.read_bytes())) if (path := self._lenders_path(digest)).exists() else {}

        def future_path(layer: str) -> Path | None:
            is_elsewhere = may_lack is not None and (layer in may_lack or layer in lenders)
            return self.blob(layer) if is_elsewhere and not self._reader.has(layer) else None

        image = self._reader.image(digest, future_path)
        layers = (
            replace(one, loan=Loan(lenders[one.digest])) if one.digest in lenders else one for one in image.layers
        )
        return replace(image, layers=tuple(layers))

    def _lenders_path(self, digest: str) -> Path:
        """Return the path of the file that names the repository of each layer an image reuses from a registry."""
        return self.path / LAYOUT_MARK / f"{digest.partition(':')[2]}.lenders"

    def inputs_of(self, image: Image) -> list[str]:
        """Return the hashes of the build inputs known to produce this image, or [] if another tool stored it.

        There can be several, since different inputs can give the same image.
        """
        return path.read_text(errors="replace").split() if (path := self._inputs_path(image)).exists() else []

    def _inputs_path(self, image: Image) -> Path:
        return self.path / LAYOUT_MARK / image.digest.partition(":")[2]

    def blob(self, digest: str) -> Path:
        return self.path / blob_name(digest)

    def _named(self) -> list[Descriptor]:
        try:
            return self._reader.listed()
        except MALFORMED:
            hint = f"delete {shown(self.path)} and build again; the cache has the layers"
            raise InputError(f"{shown(self.path / 'index.json')} is damaged", hint=hint) from None

    def _list(self, named: list[Descriptor]) -> None:
        """Write index.json with the entries `named`, and delete the blobs that only the old index referred to."""
        dropped = [listed for listed in self._named() if listed not in named]
        self._write(self.path / "index.json", index_of(sorted(named, key=_name)))
        if dropped:
            for digest in self._reachable(dropped) - self._reachable(named):
                self.blob(digest).unlink(missing_ok=True)
        for folder in (self.path, self.path / "blobs" / "sha256", self.path / LAYOUT_MARK):
            remove_abandoned_drafts(folder)

    def _index_with(self, name: str, image: Image) -> Descriptor:
        """Return the descriptor to list under `name`: the image, or an index that also has the other architectures."""
        manifests = [image.index_entry]
        for listed in (listed for listed in self._named() if _name(listed) == name):
            bare = {key: value for key, value in listed.items() if key != "annotations"}
            own = self._children(listed) if listed["mediaType"] == INDEX else [bare]
            manifests += (
                other for other in own if "platform" in other and other["platform"] != manifests[0]["platform"]
            )
        if len(manifests) == 1:
            return manifests[0]
        index = index_of(sorted(manifests, key=lambda manifest: manifest["platform"]["architecture"]))
        self._write(self.blob(digest_of(index)), index)
        return descriptor(INDEX, index)

    def _reachable(self, descriptors: list[Descriptor]) -> set[str]:
        found, pending = set(), list(descriptors)
        for described in pending:
            if described["digest"] not in found and re.search("manifest|index", described["mediaType"]):
                pending += self._children(described)
            found.add(described["digest"])
        return found

    def _children(self, described: Descriptor) -> list[Descriptor]:
        with suppress(BadArchive, *MALFORMED):
            document = self._reader.document(described["digest"], "manifest")
            return list(document.get("manifests") or [document["config"], *document["layers"]])
        return []

    def _write(self, path: Path, data: bytes) -> None:
        if not path.exists() or path.read_bytes() != data:
            write_atomically(path, data)

    def _place(self, layer: Blob) -> None:
        path = self.blob(layer.digest)
        # Replace the file even if it has the same bytes from another cache entry, or every build would hash it again.
        if not (path.exists() and _stamp(path) == _stamp(layer.path)):
            with replacing(path) as draft:
                link_or_copy(layer.path, draft)


def _stamp(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns


def _name(described: Descriptor) -> str:
    return str(described.get("annotations", {}).get(NAME, ""))
