"""Checks that a lock still gives the image that it once gave, by building every layer anew."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from envkiln.build.assemble import BuiltImage, assemble, kiln_for
from envkiln.build.difference import Difference, first_difference
from envkiln.cache.store import Cache, Kind
from envkiln.errors import EnvkilnError, InputError, shown
from envkiln.fetch.registry import read_image
from envkiln.lock.changes import changes_between
from envkiln.lock.model import Lock
from envkiln.oci.image import Image
from envkiln.project import Project
from envkiln.publish.release import DEFAULT_RELEASE, ReleasedImage, named_release, release_so_far
from envkiln.spec.cell import Cell

_NOT_MADE_HERE = ("downloads", "tools", "indexes", "logs")


@dataclass(frozen=True)
class Verdict:
    cell: Cell
    expected: str
    digest: str
    difference: Difference | None

    def as_json(self) -> dict[str, Any]:
        difference = self.difference and self.difference._asdict()
        return self.cell.as_json() | {"expected": self.expected, "digest": self.digest, "difference": difference}


class _OnlyInputs(Cache):
    """A view of a cache that has its downloads, and nothing that was made from them."""

    def __init__(self, cache: Cache, folder: Path) -> None:
        super().__init__(cache.path, cache.remotes)
        self._folder = folder

    def entry(self, kind: Kind, key: str) -> Path:
        return super().entry(kind, key) if kind in _NOT_MADE_HERE else self._folder / kind / key


def verify(project: Project, cells: Sequence[Cell], against: str, jobs: int | None = None) -> list[Verdict]:
    """`against` is a manifest's digest or a release. Neither locks nor the layout are written."""
    is_digest = re.fullmatch(r"sha256:\w*|[0-9a-f]{64}", against)
    expected = (_of_digest if is_digest else _of_release)(project, cells, against)
    locks = {cell: project.current_lock(cell) for cell in expected}
    with project.cache.in_use():
        return [_verify(project, cell, locks[cell], each, jobs) for cell, each in expected.items()]


def _of_digest(project: Project, cells: Sequence[Cell], typed: str) -> dict[Cell, ReleasedImage]:
    if not re.fullmatch(r"sha256:[0-9a-f]{64}", digest := f"sha256:{typed.removeprefix('sha256:')}"):
        raise InputError(f"'{typed}' is not a whole digest", hint="it is sha256: and 64 digits, as `build` prints it")
    last = release_so_far(DEFAULT_RELEASE)
    released = {
        cell: image
        for cell in cells
        if (image := last.image(cell.name, cell.platform.name))
        and any(each.endswith(digest) for each in (image.digest, *image.references))
    }
    if released:
        return released
    meant = [cell for cell in cells if _in_layout(project, cell, digest)] or cells
    if len(meant) > 1:
        hint = "name the one cell that it is of, with --platform if it has several"
        raise InputError(f"no image in {shown(project.layout.path)} has the digest {digest}", hint=hint)
    return {cell: ReleasedImage(cell=cell.name, platform=cell.platform.name, digest=digest) for cell in meant}


def _of_release(project: Project, cells: Sequence[Cell], name: str) -> dict[Cell, ReleasedImage]:
    release = named_release(name)
    found = {cell: image for cell in cells if (image := release.image(cell.name, cell.platform.name))}
    if not found:
        raise InputError(
            f"{name} has none of the chosen cells", hint=f"`envkiln release --release {name}` lists its own"
        )
    for cell in cells:
        if cell not in found:
            project.reporter.warn(f"{cell.name} for {cell.platform} is not in the release, and is not checked")
    return found


def _verify(project: Project, cell: Cell, lock: Lock, expected: ReleasedImage, jobs: int | None) -> Verdict:
    if expected.lock and (changes := changes_between(expected.lock, lock)):
        project.reporter.warn(f"the lock of {cell.name} has changed since the release: {', '.join(map(str, changes))}")
    with project.cache.scratch() as folder:
        cache = _OnlyInputs(project.cache, folder)
        built = assemble(cell, lock, kiln_for(cell, lock, cache, project.reporter, jobs))
        if built.image.digest == expected.digest:
            difference = None
        elif original := _original(project, cell, expected):
            difference = first_difference(original, built.image, cache)
        else:
            difference = _by_digests(expected, built)
    return Verdict(cell, expected.digest, built.image.digest, difference)


def _original(project: Project, cell: Cell, expected: ReleasedImage) -> Image | None:
    if image := _in_layout(project, cell, expected.digest):
        return image
    for reference in expected.references:
        try:
            with project.reporter.task(f"fetch {reference}"):
                return read_image(reference, cell.platform.name, project.cache, expected.digest)
        except EnvkilnError as error:
            project.reporter.warn(error.cause)
    return None


def _in_layout(project: Project, cell: Cell, digest: str) -> Image | None:
    image = project.layout.get(cell.name, cell.platform.name)
    return image if image and image.digest == digest else None


def _by_digests(expected: ReleasedImage, built: BuiltImage) -> Difference:
    known = {layer.digest for layer in expected.layers}
    new = [label for label, layer in zip(built.labels, built.image.layers, strict=True) if layer.digest not in known]
    where = f", first in the layer of {new[0]}" if known and new else ""
    return Difference(f"differs{where}; no file can be named without the original, in the layout or a registry")
