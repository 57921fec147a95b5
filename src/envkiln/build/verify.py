"""Checks that a lock still gives the same image as before, by rebuilding every layer."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from envkiln.base.errors import EnvkilnError, InputError, shown
from envkiln.build.assemble import BuiltImage, CellBuild
from envkiln.build.builder import ImageBuilder
from envkiln.build.difference import Difference, first_difference
from envkiln.build.inherited import InheritedLayers
from envkiln.build.status import in_layout
from envkiln.image.build_labels import build_labels_of, labelled, require_usable_labels
from envkiln.image.oci import Image
from envkiln.image.pull import remote_image
from envkiln.lock.ranking import in_one_line, ranked
from envkiln.lock.requested import requested_in
from envkiln.model.changes import changes_between
from envkiln.model.lock import Lock
from envkiln.model.release import DEFAULT_RELEASE, ReleasedImage, named_release, release_so_far
from envkiln.spec.cell import Cell
from envkiln.store.cache import Cache, Kind
from envkiln.tools import registry_client

_NOT_MADE_HERE = ("downloads", "tools", "indexes", "logs")


@dataclass(frozen=True)
class Verification:
    cell: Cell
    expected: str
    digest: str
    difference: Difference | None

    def as_json(self) -> dict[str, Any]:
        difference = self.difference and self.difference._asdict()
        return self.cell.as_json() | {"expected": self.expected, "digest": self.digest, "difference": difference}


class _OnlyInputs(Cache):
    """A view of a cache that shares its downloads, but hides everything that was built from them."""

    def __init__(self, cache: Cache, folder: Path) -> None:
        super().__init__(cache.path, cache.remotes)
        self._folder = folder

    def entry(self, kind: Kind, key: str) -> Path:
        return super().entry(kind, key) if kind in _NOT_MADE_HERE else self._folder / kind / key


def verify(
    builder: ImageBuilder,
    cells: Sequence[Cell],
    against: str,
    jobs: int | None = None,
    labels: Mapping[str, str] | None = None,
) -> list[Verification]:
    """Rebuild the cells and compare each digest with `against`, which is a manifest digest or a release.

    Neither the locks nor the layout are changed. If `labels` is not given, the original's labels are reused.
    """
    require_usable_labels(labels or {})
    is_digest = re.fullmatch(r"sha256:\w*|[0-9a-f]{64}", against)
    expected = (_of_digest if is_digest else _of_release)(builder, cells, against)
    locks = {cell: builder.locks.current(cell) for cell in expected}
    with builder.cache.in_use():
        return [_verify(builder, cell, locks[cell], released, jobs, labels) for cell, released in expected.items()]


def _of_digest(builder: ImageBuilder, cells: Sequence[Cell], typed: str) -> dict[Cell, ReleasedImage]:
    if not re.fullmatch(r"sha256:[0-9a-f]{64}", digest := f"sha256:{typed.removeprefix('sha256:')}"):
        raise InputError(
            f"'{typed}' is not a complete digest", hint="give sha256: and 64 hex digits, as `build` prints it"
        )
    last = release_so_far(DEFAULT_RELEASE)
    released = {
        cell: image
        for cell in cells
        if (image := last.image(cell.name, cell.platform.name))
        and any(reference.endswith(digest) for reference in (image.digest, *image.references))
    }
    if released:
        return released
    meant = [cell for cell in cells if _in_layout(builder, cell, digest)] or cells
    if len(meant) > 1:
        hint = "name the one cell that the digest belongs to, and add --platform if it has several architectures"
        raise InputError(f"no image in {shown(builder.layout.path)} has the digest {digest}", hint=hint)
    return {cell: ReleasedImage(cell=cell.name, platform=cell.platform.name, digest=digest) for cell in meant}


def _of_release(builder: ImageBuilder, cells: Sequence[Cell], name: str) -> dict[Cell, ReleasedImage]:
    release = named_release(name)
    found = {cell: image for cell in cells if (image := release.image(cell.name, cell.platform.name))}
    if not found:
        raise InputError(
            f"{name} has none of the chosen cells", hint=f"`envkiln release --release {name}` lists its cells"
        )
    for cell in cells:
        if cell not in found:
            builder.reporter.warn(f"{cell.name} for {cell.platform} is not in the release, and is not checked")
    return found


def _verify(
    builder: ImageBuilder,
    cell: Cell,
    lock: Lock,
    expected: ReleasedImage,
    jobs: int | None,
    labels: Mapping[str, str] | None,
) -> Verification:
    if expected.lock and (changes := changes_between(expected.lock, lock)):
        listing = in_one_line(ranked(changes, requested_in(lock, cell)))
        builder.reporter.warn(f"the lock of {cell.name} has changed since the release: {listing}")
    with builder.cache.scratch() as folder:
        cache = _OnlyInputs(builder.cache, folder)
        built = CellBuild(cell, lock, cache, builder.reporter, jobs).assemble()
        local = _in_layout(builder, cell, expected.digest)
        labels = labels or (build_labels_of(local) if local else expected.build_labels)
        built = replace(built, image=labelled(built.image, labels))
        if built.image.digest == expected.digest:
            difference = None
        elif original := _original(builder, cell, expected):
            difference = first_difference(original, InheritedLayers(cell, cache).whole(built.image), cache)
        else:
            difference = _by_digests(expected, built)
    return Verification(cell, expected.digest, built.image.digest, difference)


def _original(builder: ImageBuilder, cell: Cell, expected: ReleasedImage) -> Image | None:
    if (image := _in_layout(builder, cell, expected.digest)) and all(layer.path.exists() for layer in image.layers):
        return image
    for reference in expected.references:
        try:
            with builder.reporter.task(f"fetch {reference}"):
                return remote_image(reference, registry_client(builder.cache)).pull(expected.digest)
        except EnvkilnError as error:
            builder.reporter.warn(error.cause)
    return None


def _in_layout(builder: ImageBuilder, cell: Cell, digest: str) -> Image | None:
    """Return the cell's image from the layout if it has this digest. Some of its layers may be only in a registry."""
    image = in_layout(builder.layout, cell)
    return image if image and image.digest == digest else None


def _by_digests(expected: ReleasedImage, built: BuiltImage) -> Difference:
    known = {layer.digest for layer in expected.layers}
    new = [label for label, layer in zip(built.labels, built.image.layers, strict=True) if layer.digest not in known]
    where = f", first in the layer of {new[0]}" if known and new else ""
    unknown = "" if known else ". If the original was built with --label, give the same labels here"
    return Difference(f"differs{where}; naming the file needs the original image, in the layout or a registry{unknown}")
