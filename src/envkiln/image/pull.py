"""Pulls existing images, such as base images, from a registry or an OCI layout into the cache."""

import re
from abc import abstractmethod
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

from envkiln.base.archives.entry import Span
from envkiln.base.errors import EnvkilnError, InputError, shown, suggest
from envkiln.base.hashing import file_sha256
from envkiln.base.log import log
from envkiln.base.secrets import redacted
from envkiln.image.finders import files_in_folder
from envkiln.image.oci import Blob, Image
from envkiln.image.reader import BlobKind, BlobSource, LayoutReader, explaining_damage, names_of
from envkiln.image.registry import RegistryClient
from envkiln.spec.language.document import Text
from envkiln.store.cache import Cache
from envkiln.store.fetch.vendored import cached_input

_REFERENCE = re.compile(r"(?P<repository>\w[\w.-]*(?::\d+(?=/))?(?:/[\w.-]+)*)(?::[\w.-]+)?(?:@sha256:[0-9a-f]{64})?")
_LAYERS_AT_ONCE = 4


class RemoteImage(BlobSource):
    """An image in a registry or an OCI layout. Its blobs are cached by hash, so a known digest may need no network."""

    def __init__(self, reference: str, cache: Cache) -> None:
        self.reference = reference
        self._cache = cache

    def resolve(self, platform: str) -> str:
        """Return the digest of the manifest that the reference currently points to, for exactly this architecture."""
        with explaining_damage(self.reference):
            entries = list(self.images_under(self._top()))
            # An index may state the wrong architecture, so confirm it with the image's own configuration.
            claimed = (entry.digest for entry in entries if entry.platform == platform)
            for entry in (entry for digest in claimed for entry in self.images_under(digest)):
                if entry.platform == platform:
                    log.debug("%s for %s is %s", self.reference, platform, entry.digest)
                    return entry.digest
        offered = sorted({entry.platform for entry in entries if "unknown" not in entry.platform} - {platform})
        raise self._wrong(f"{self.reference} has no image for {platform}", f"it is for {', '.join(offered) or 'none'}")

    def pull(self, digest: str) -> Image:
        with explaining_damage(self.reference), ThreadPoolExecutor(_LAYERS_AT_ONCE) as pool:
            list(pool.map(lambda get: get(), self.files(digest).values()))
            return self.image(digest)

    def outline(self, digest: str) -> Image:
        """Return the image without downloading its layers. Call `fetched` on a layer before reading it."""
        with explaining_damage(self.reference):
            return self.image(digest, self._future_path)

    def fetched(self, layer: Blob) -> Blob:
        return replace(layer, path=self._file(layer.digest, "blob"))

    def _future_path(self, digest: str) -> Path | None:
        return None if self._cache.find("downloads", _key(digest)) else self._cache.entry("downloads", _key(digest))

    def files(self, digest: str) -> dict[str, Callable[[], Path]]:
        """Return a function for each blob of an image, by cache key, that downloads the blob and returns its path."""
        manifest = self.document(digest, "manifest")
        kinds: dict[str, BlobKind] = {part["digest"]: "blob" for part in (manifest["config"], *manifest["layers"])}
        kinds[digest] = "manifest"
        return {_key(part): partial(self._file, part, kind) for part, kind in kinds.items()}

    def locate(self, digest: str, kind: BlobKind) -> Span:
        return Span(path := self._file(digest, kind), path.stat().st_size)

    @abstractmethod
    def offers(self, digest: str) -> bool:
        """Return whether the registry or layout itself has this manifest, ignoring the cache."""

    @abstractmethod
    def _top(self) -> str:
        """Return the digest of the index or manifest that the reference currently points to."""

    @abstractmethod
    def _save(self, digest: str, kind: BlobKind, to: Path) -> None: ...

    def _file(self, digest: str, kind: BlobKind) -> Path:
        def fetch(to: Path) -> None:
            self._save(digest, kind, to)
            if f"sha256:{file_sha256(to)}" != digest:
                cause = f"a blob of {self.reference} doesn't match its digest {digest}"
                raise EnvkilnError(cause, hint="the download was discarded; try again, or use another registry")

        return cached_input(self._cache, _key(digest), f"{digest} of {self.reference}", fetch)

    def _wrong(self, cause: str, hint: str) -> InputError:
        return InputError(cause, hint=hint, origin=getattr(self.reference, "origin", None))


def repository_of(reference: str) -> str | None:
    """Return the repository part of an image reference, or None if it refers to an OCI layout or is invalid."""
    return (
        None if reference.startswith("oci:") or not (parts := _REFERENCE.fullmatch(reference)) else parts["repository"]
    )


def remote_image(reference: str, registry: RegistryClient) -> RemoteImage:
    """Return the image for a reference, which is either what `docker pull` accepts or oci:DIR[:NAME]."""
    return _InLayout(reference, registry.cache) if reference.startswith("oci:") else _InRegistry(reference, registry)


class _InRegistry(RemoteImage):
    def __init__(self, reference: str, registry: RegistryClient) -> None:
        super().__init__(reference, registry.cache)
        if not (parts := _REFERENCE.fullmatch(reference)):
            typed = re.sub(r"^\S*:\S*@(?!sha256)", "", redacted(reference))
            hint = "write REGISTRY/NAME:TAG or oci:DIR[:NAME]; credentials come from `docker login`"
            raise self._wrong(f"'{typed}' is not an image reference", hint)
        self._registry, self._repository = registry, parts["repository"]

    def offers(self, digest: str) -> bool:
        return self._registry.digest(f"{self._repository}@{digest}") is not None

    def _top(self) -> str:
        if not (digest := self._registry.digest(self.reference)):
            raise self._wrong(f"can't read {self.reference}: the registry has no such image", "check its name and tag")
        return digest

    def _save(self, digest: str, kind: BlobKind, to: Path) -> None:
        if not self._registry.save(f"{self._repository}@{digest}", kind, to):
            raise self._wrong(f"can't read {self.reference}: the registry lacks {digest}", "check its name and tag")


class _InLayout(RemoteImage):
    def __init__(self, reference: str, cache: Cache) -> None:
        super().__init__(reference, cache)
        folder, _, self._name = reference.removeprefix("oci:").partition(":")
        self._path = Text(folder, reference.origin).as_path() if isinstance(reference, Text) else Path(folder)
        self._reader = LayoutReader(files_in_folder(self._path))

    def has(self, digest: str) -> bool:
        return self._reader.has(digest)

    offers = has

    def outline(self, digest: str) -> Image:
        """Return the image with its layers copied to the cache, as the next build may remove them from the layout."""
        return self.pull(digest)

    def _top(self) -> str:
        if not self._reader.has_file("index.json"):
            raise self._wrong(f"{shown(self._path)} is not an OCI layout", "check the path")
        listed = self._reader.listed()
        named = {name: str(entry["digest"]) for entry in listed for name in names_of(entry)}
        if self._name in named:
            return named[self._name]
        if not self._name and len({names_of(entry) for entry in listed}) == 1:
            return str(listed[-1]["digest"])
        raise self._wrong(f"{shown(self._path)} has no image '{self._name}'", suggest(self._name, named))

    def _save(self, digest: str, kind: BlobKind, to: Path) -> None:
        with to.open("wb") as file:
            file.writelines(self._reader.locate(digest, kind).chunks())


def _key(digest: str) -> str:
    if not re.fullmatch(r"sha256:[0-9a-f]{64}", digest):
        raise EnvkilnError(f"an image refers to {digest!r}, which is not a SHA-256 digest", hint="use another image")
    return digest.partition(":")[2]
