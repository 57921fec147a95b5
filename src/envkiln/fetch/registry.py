"""Reads other people's images, from a registry or an OCI layout, into the cache."""

import json
import re
import shutil
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from envkiln.cache.store import Cache
from envkiln.errors import EnvkilnError, InputError, Origin, shown, suggest
from envkiln.fetch.vendored import admitted
from envkiln.hashing import file_sha256
from envkiln.oci.image import LAYER, Blob, Image
from envkiln.oci.layout import NAME
from envkiln.process import ProgramError, output_of
from envkiln.secrets import redacted
from envkiln.spec.document import Text
from envkiln.tools import tool

_REFERENCE = re.compile(r"(?P<repository>\w[\w.-]*(?::\d+(?=/))?(?:/[\w.-]+)*)(?::[\w.-]+)?(?:@sha256:[0-9a-f]{64})?")
_DIGEST = re.compile(r"sha256:[0-9a-f]{64}")


def resolve(reference: str, platform: str, cache: Cache) -> str:
    """The digest of the manifest that a reference means now, for exactly this platform."""
    source = _source(reference, cache)
    candidates = [source.top()]
    offered: list[str | None] = []
    for digest in candidates:
        document = source.document(digest, "manifest")
        if "manifests" in document:
            named = {each["digest"]: _platform(each.get("platform")) for each in document["manifests"]}
            offered += named.values()
            candidates += (digest for digest, name in named.items() if name in (platform, None))
        elif "config" in document:
            offered.append(found := _platform(source.document(document["config"]["digest"], "blob")))
            if found == platform:
                return digest
    hint = f"it is for {', '.join(sorted({each for each in offered if each and 'unknown' not in each})) or 'none'}"
    raise InputError(f"{reference} has no image for {platform}", hint=hint, origin=_origin(reference))


def read_image(reference: str, platform: str, cache: Cache, digest: str | None = None) -> Image:
    """`reference` is as for `docker pull`, or oci:DIR[:NAME]. With a `digest`, the cache alone may answer."""
    source = _source(reference, cache)
    manifest = source.document(digest or resolve(reference, platform, cache), "manifest")
    config = source.document(manifest["config"]["digest"], "blob")

    def blob(layer: dict[str, Any], diff_id: str) -> Blob:
        compression = re.search(r"gzip$|zstd$", layer["mediaType"])
        media_type = f"{LAYER}+{compression[0]}" if compression else LAYER
        return Blob(source.file(layer["digest"], "blob"), media_type, layer["digest"], layer["size"], _checked(diff_id))

    with ThreadPoolExecutor(4) as pool:
        return Image(config, tuple(pool.map(blob, manifest["layers"], config["rootfs"]["diff_ids"])))


def files_of_image(reference: str, digest: str, cache: Cache) -> dict[str, Callable[[], Path]]:
    """By its key in the cache, how to get each file that `read_image` reads."""
    source = _source(reference, cache)
    manifest = source.document(digest, "manifest")
    kinds = {digest: "manifest"} | {each["digest"]: "blob" for each in (manifest["config"], *manifest["layers"])}
    return {_key(each): partial(source.file, each, kind) for each, kind in kinds.items()}


@dataclass(frozen=True)
class _Source:
    reference: str
    cache: Cache
    top: Callable[[], str]
    save: Callable[[str, str, Path], object]
    """Takes a digest, `manifest` or `blob`, and where to."""

    def file(self, digest: str, kind: str) -> Path:
        def fetch(to: Path) -> None:
            self.save(digest, kind, to)
            if f"sha256:{file_sha256(to)}" != digest:
                raise EnvkilnError(f"{self.reference} has other bytes than {digest}", hint="nothing of them was kept")

        return admitted(self.cache, _key(digest), f"{digest} of {self.reference}", fetch)

    def document(self, digest: str, kind: str) -> Any:
        return json.loads(self.file(digest, kind).read_bytes())


def _source(reference: str, cache: Cache) -> _Source:
    if reference.startswith("oci:"):
        return _layout_source(reference, cache)
    if not (parts := _REFERENCE.fullmatch(reference)):
        hint = "write REGISTRY/NAME:TAG or oci:DIR[:NAME]; credentials come from `docker login`"
        shown_reference = re.sub(r"^\S*:\S*@(?!sha256)", "", redacted(reference))
        raise InputError(f"'{shown_reference}' is not an image reference", hint=hint, origin=_origin(reference))

    def crane(*words: str, to: Path | None = None) -> str:
        try:
            return output_of([tool("crane", cache), *words], to=to).strip()
        except ProgramError as error:
            cause = f"can't read {reference}: {error.output.rpartition('Error: ')[2]}"
            if re.search("(MANIFEST|NAME)_UNKNOWN", cause):
                raise InputError(cause, hint="check its name and tag", origin=_origin(reference)) from None
            raise EnvkilnError(cause, hint="check the network, and `docker login` if it is private") from None

    return _Source(
        reference,
        cache,
        top=lambda: crane("digest", reference),
        save=lambda digest, kind, to: crane(kind, f"{parts['repository']}@{digest}", to=to),
    )


def _layout_source(reference: str, cache: Cache) -> _Source:
    folder, _, name = reference.removeprefix("oci:").partition(":")
    origin = _origin(reference)
    path = Text(folder, origin).as_path() if origin else Path(folder)

    def top() -> str:
        try:
            listed = json.loads((path / "index.json").read_bytes())["manifests"]
        except (OSError, ValueError, KeyError):
            raise InputError(f"{shown(path)} is not an OCI layout", hint="check the path", origin=origin) from None
        named = {each.get("annotations", {}).get(NAME, ""): each["digest"] for each in listed}
        if name in named or (not name and len(named) == 1):
            return str(named.get(name) or listed[0]["digest"])
        raise InputError(f"{shown(path)} has no image '{name}'", hint=suggest(name, named), origin=origin)

    return _Source(reference, cache, top, lambda digest, _, to: shutil.copyfile(path / "blobs/sha256" / digest[7:], to))


def _key(digest: str) -> str:
    return _checked(digest).partition(":")[2]


def _checked(digest: str) -> str:
    if not _DIGEST.fullmatch(digest):
        raise EnvkilnError(f"an image names {digest!r}, which is no SHA-256 digest", hint="take another image")
    return digest


def _platform(described: dict[str, str] | None) -> str | None:
    return f"{described.get('os')}/{described.get('architecture')}" if described else None


def _origin(reference: str) -> Origin | None:
    return reference.origin if isinstance(reference, Text) else None
