"""The release manifest, which records the digest of each published cell and where it was published or exported."""

import json
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Annotated, Self, TypeVar

from pydantic import Field, ValidationError

from envkiln.base.atomic import locked, write_atomically
from envkiln.base.errors import InputError, Origin, shown, too_new
from envkiln.base.limits import RELEASE_MB, read_at_most
from envkiln.model.lock import Lock, Pinned
from envkiln.model.lock_file import readable_json, require_readable

FORMAT = 1
DEFAULT_RELEASE = Path("build/release.json")

_WHERE_FROM = "`envkiln publish` writes one"
_RESTORE = "restore it, or move it away; `envkiln publish` and `envkiln export` then start a new one"

_Size = Annotated[int, Field(ge=0, lt=1 << 63)]


class ReleasedLayer(Pinned):
    digest: str
    size: _Size


class HealthProbe(Pinned):
    """An image's health check. The defaults are Docker's."""

    command: tuple[str, ...]
    interval_ns: _Size = 30 * 10**9
    timeout_ns: _Size = 30 * 10**9
    retries: _Size = 3


class RunSettings(Pinned):
    ports: tuple[str, ...] = ()
    """The exposed ports, such as 8888/tcp."""
    healthcheck: HealthProbe | None = None


class ReleasedImage(Pinned):
    cell: str
    platform: str
    cuda: str | None = None
    digest: str
    """The digest of the manifest for this architecture, as `build` prints it."""
    references: tuple[str, ...] = ()
    """The REPOSITORY@DIGEST in each registry.

    If the cell has several architectures, the digest is that of the index.
    """
    tags: tuple[str, ...] = ()
    """The REPOSITORY:TAG in each registry."""
    inputs: str = ""
    """A hash of all the inputs that decide the digest. It can be computed without building the image."""
    layers: tuple[ReleasedLayer, ...] = ()
    lock: Lock | None = None
    tested: bool | None = None
    """Whether `envkiln test` had run on the image. It is None in manifests from envkiln 0.1 and 0.2."""
    build_labels: dict[str, str] = Field({})
    """The labels from `build --label`. Together with `inputs`, they decide the digest."""
    run: RunSettings = Field(default_factory=RunSettings)
    lazy: str | None = None
    """The version (v1 or v2) of the image's SOCI index, which lets a container start before it is fully pulled.

    With v2, `references` point to an OCI index that lists both the image and the SOCI index.
    """

    @property
    def key(self) -> tuple[str, ...]:
        return self.cell, self.platform

    @property
    def size(self) -> int:
        return sum(layer.size for layer in self.layers)

    @property
    def parents(self) -> list[str]:
        return parent_images(self.lock) if self.lock else []

    def keeping_copies_of(self, older: "ReleasedImage | None") -> Self:
        """Return this manifest entry with `older`'s references and tags added, if both describe one published image."""
        if not older or (older.digest, older._published_as) != (self.digest, self._published_as):
            return self
        references, tags = dict.fromkeys(self.references + older.references), dict.fromkeys(self.tags + older.tags)
        return self.model_copy(update={"references": tuple(references), "tags": tuple(tags)})

    @property
    def _published_as(self) -> set[str]:
        return {reference.rpartition("@")[2] for reference in self.references}


class ReleasedExport(Pinned):
    cell: str
    platform: str
    format: str
    digest: str
    """The digest of the image that was exported."""
    location: str
    sha256: str
    size: _Size
    tested: bool | None = None

    @property
    def key(self) -> tuple[str, ...]:
        return self.cell, self.platform, self.format, self.location


class MachineImage(Pinned):
    name: str
    cloud: str
    region: str = ""
    id: str
    images: tuple[str, ...] = ()
    """The references of the container images that are preloaded in the machine image."""
    details: dict[str, str] = Field({})

    @property
    def key(self) -> tuple[str, ...]:
        return self.name, self.cloud, self.region


_Entry = TypeVar("_Entry", ReleasedImage, ReleasedExport, MachineImage)


class Release(Pinned):
    version: str | None = None
    images: tuple[ReleasedImage, ...] = ()
    exports: tuple[ReleasedExport, ...] = ()
    machine_images: tuple[MachineImage, ...] = ()

    def image(self, cell: str, platform: str) -> ReleasedImage | None:
        return next((image for image in self.images if image.key == (cell, platform)), None)

    def updated(self, newer: Self) -> "Release":
        """Return a release with the entries of this one and of `newer`.

        If two entries share a key, the newer one wins.
        """
        images = (image.keeping_copies_of(self.image(image.cell, image.platform)) for image in newer.images)
        return Release(
            version=newer.version or self.version,
            images=_latest([*self.images, *images]),
            exports=_latest([*self.exports, *newer.exports]),
            machine_images=_latest([*self.machine_images, *newer.machine_images]),
        )

    def as_json(self) -> dict[str, object]:
        return {"format": FORMAT} | self.model_dump(mode="json", exclude_defaults=True)


def parent_images(lock: Lock) -> list[str]:
    """Return the digests of the lock's base image and of the published image that it extends. A build pulls both."""
    hashes = (lock.base and lock.base.sha256, lock.extends and lock.extends.image)
    return [f"sha256:{sha256}" for sha256 in hashes if sha256]


def read_release(path: Path, hint: str = _WHERE_FROM) -> Release:
    try:
        return parse_release(read_at_most(path, RELEASE_MB), path)
    except (FileNotFoundError, IsADirectoryError):
        raise InputError(f"there is no release manifest at {shown(path)}", hint=hint) from None


def parse_release(text: bytes, path: Path) -> Release:
    """Parse and validate a release manifest. `path` is only used in error messages."""
    try:
        data = json.loads(text)
        # A lone surrogate is valid JSON but can't be printed, so reject it here.
        json.dumps(data, ensure_ascii=False).encode(errors="surrogateescape")
    except (ValueError, RecursionError) as error:
        origin = Origin(path, getattr(error, "lineno", 1), getattr(error, "colno", 1))
        raise InputError("the release manifest is not valid JSON", hint=_RESTORE, origin=origin) from None
    if not isinstance(data, dict) or not isinstance(found := data.pop("format", None), int):
        raise InputError("this is not a release manifest", hint=_WHERE_FROM, origin=Origin(path))
    if found > FORMAT:
        raise too_new("the release manifest", "format", found, FORMAT, path)
    for image in images if isinstance(images := data.get("images"), list) else ():
        require_readable(isinstance(image, dict) and image.get("lock"), path)
    try:
        return Release.model_validate(data)
    except ValidationError as error:
        problem = error.errors()[0]
        cause = f"the release manifest is invalid at {'.'.join(map(str, problem['loc']))}: {problem['msg']}"
        raise InputError(cause, hint=_RESTORE, origin=Origin(path)) from None


def named_release(typed: str, hint: str = _WHERE_FROM) -> Release:
    """Read the release that the user named, either by a manifest's path or by the version in build/release.json."""
    if not Path(typed).exists() and (last := release_so_far(DEFAULT_RELEASE)).version == typed:
        return last
    return read_release(Path(typed), hint)


def release_so_far(path: Path) -> Release:
    """Read the release manifest at `path`, or return an empty release if the file doesn't exist yet."""
    return read_release(path) if path.exists() else Release()


def release_text(release: Release) -> str:
    return readable_json(release.as_json()) + "\n"


def write_release(path: Path, release: Release) -> None:
    write_atomically(path, release_text(release).encode())


def update_release(path: Path, newer: Release) -> Release:
    """Add entries to the manifest, creating it if it is missing. Several commands can safely do so concurrently."""
    return edit_release(path, lambda release: release.updated(newer))


def edit_release(path: Path, edit: Callable[[Release], Release]) -> Release:
    with locked(path.with_name(f".{path.name}.lock")):
        release = edit(release_so_far(path))
        write_release(path, release)
    return release


def _latest(entries: Iterable[_Entry]) -> tuple[_Entry, ...]:
    by_key = {entry.key: entry for entry in entries}
    return tuple(by_key[key] for key in sorted(by_key))
