"""An OCI layout: a folder of blobs, and an index that names images.

Blobs are written before the index that needs them and removed after it, so it is valid at every moment.
"""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from envkiln.atomic import link_or_copy, locked, replacing, write_atomically
from envkiln.errors import InputError, shown
from envkiln.oci.image import CONFIG, INDEX, MANIFEST, Blob, Image, canonical, descriptor

DEFAULT_LAYOUT = Path("build/oci")
NAME = "org.opencontainers.image.ref.name"
INPUTS = ".envkiln-inputs"
"""A folder of ours, which has for each manifest the hashes of the inputs that are known to give it."""

Descriptor = dict[str, Any]


class Layout:
    def __init__(self, path: Path = DEFAULT_LAYOUT) -> None:
        self.path = path

    def require_usable(self) -> None:
        """Refuses a place that holds something else."""
        is_ours = (self.path / "oci-layout").exists() or not any(self.path.glob("[!.]*"))
        if self.path.is_file() or not is_ours:
            hint = "give --output an empty folder, a new one, or an OCI layout"
            raise InputError(f"{shown(self.path)} is not an OCI layout", hint=hint)
        self._named()

    def put(self, name: str, image: Image, inputs: str | None = None) -> None:
        """Make `name` mean this image on its platform. The name's other platforms stay."""
        with locked(self.path / ".lock"):
            self._write(self.path / "oci-layout", canonical({"imageLayoutVersion": "1.0.0"}))
            named = self._named()
            for layer in image.layers:
                self._place(layer)
            self._add(CONFIG, image.config_bytes)
            if inputs:
                self._write(self._inputs_path(image), "\n".join(sorted({inputs, *self.inputs_of(image)})).encode())
            platform = {key: image.config[key] for key in ("os", "architecture")}
            manifests = [each for each in self._manifests(name) if each.get("platform", platform) != platform]
            manifests.append(self._add(MANIFEST, image.manifest_bytes) | {"platform": platform})
            manifests.sort(key=lambda each: each["platform"]["architecture"])
            top = manifests[0] if len(manifests) == 1 else self._add(INDEX, _index(manifests))
            replaced = [each for each in named if _name(each) == name and each["digest"] != top["digest"]]
            named = [each for each in named if _name(each) != name] + [top | {"annotations": {NAME: name}}]
            self._write(self.path / "index.json", _index(sorted(named, key=_name)))
            if replaced:
                for digest in set(self._reachable(replaced)) - set(self._reachable(named)):
                    self.blob(digest).unlink(missing_ok=True)
            for draft in self.path.glob("blobs/sha256/.draft-*"):
                draft.unlink()

    def get(self, name: str, platform: str) -> Image | None:
        for each in self._manifests(name):
            manifest = self._document(each)
            config = self._document(manifest["config"])
            layers = (
                Blob(self.blob(layer["digest"]), layer["mediaType"], layer["digest"], layer["size"], diff_id)
                for layer, diff_id in zip(manifest["layers"], config["rootfs"]["diff_ids"], strict=True)
            )
            if (image := Image(config, tuple(layers))).platform == platform:
                return image
        return None

    def inputs_of(self, image: Image) -> list[str]:
        """Empty for an image that something else put here."""
        return path.read_text().split() if (path := self._inputs_path(image)).exists() else []

    def _inputs_path(self, image: Image) -> Path:
        return self.path / INPUTS / image.digest.partition(":")[2]

    def blob(self, digest: str) -> Path:
        return self.path / "blobs" / digest.replace(":", "/")

    def _named(self) -> list[Descriptor]:
        index = self.path / "index.json"
        try:
            return list(json.loads(index.read_bytes())["manifests"] or ()) if index.exists() else []
        except (ValueError, KeyError, TypeError):
            hint = f"delete {shown(self.path)} and build again; the cache has the layers"
            raise InputError(f"{shown(index)} is damaged", hint=hint) from None

    def _manifests(self, name: str) -> list[Descriptor]:
        for each in self._named():
            if _name(each) == name and self.blob(each["digest"]).exists():
                bare = {key: value for key, value in each.items() if key != "annotations"}
                return list(self._document(each)["manifests"]) if each["mediaType"] == INDEX else [bare]
        return []

    def _reachable(self, descriptors: list[Descriptor]) -> Iterator[str]:
        for each in descriptors:
            yield each["digest"]
            if self.blob(each["digest"]).exists():
                document = self._document(each)
                yield from self._reachable(document.get("manifests", []))
                yield from (part["digest"] for part in [document.get("config"), *document.get("layers", [])] if part)

    def _document(self, described: Descriptor) -> Any:
        return json.loads(self.blob(described["digest"]).read_bytes())

    def _add(self, media_type: str, data: bytes) -> Descriptor:
        described = descriptor(media_type, data)
        self._write(self.blob(described["digest"]), data)
        return described

    def _write(self, path: Path, data: bytes) -> None:
        if not path.exists() or path.read_bytes() != data:
            write_atomically(path, data)

    def _place(self, layer: Blob) -> None:
        path = self.blob(layer.digest)
        if not path.exists() or _stamp(path) != _stamp(layer.path):
            with replacing(path) as draft:
                link_or_copy(layer.path, draft)


def _stamp(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, int(status.st_mtime)


def _name(described: Descriptor) -> str:
    return str(described.get("annotations", {}).get(NAME, ""))


def _index(manifests: list[Descriptor]) -> bytes:
    return canonical({"schemaVersion": 2, "mediaType": INDEX, "manifests": manifests})
