"""Says which recipe gave each layer of a built image. It lies in the layout, from where `publish` puts it on record."""

import hashlib
import json
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from envkiln.base.atomic import write_atomically
from envkiln.base.hashing import fingerprint
from envkiln.image.layout import Layout
from envkiln.image.oci import Image
from envkiln.spec.cell import Cell
from envkiln.spec.copying.folder import LAYOUT_MARK


class ListedLayer(NamedTuple):
    key: str
    """The key that its recipe has on every machine."""
    blob: dict[str, Any]
    notes: dict[str, Any]
    folder: str
    """The cache's entry that has its claims, unless it was borrowed."""
    holds_only_packages: bool = False
    """If so, it may leave before the gate."""


class Listing(NamedTuple):
    layers: tuple[ListedLayer, ...] = ()
    """Only those that another machine may reuse. Empty layers are here too, though no image has them."""
    conflicts: str = ""
    """The key of the cache's note on them."""
    stand_ins: tuple[tuple[str, str], ...] = ()
    """For each project's build with stand-ins, its name on every machine and its key among the unpacked files here."""


def write_listing(layout: Layout, cell: Cell, image: Image, listing: Listing) -> None:
    text = json.dumps([image.digest, *listing]).encode()
    data, path = b"%s\n%s" % (_seal(text), text), _path(layout, cell)
    if not path.exists() or path.read_bytes() != data:
        write_atomically(path, data)


def read_listing(layout: Layout, cell: Cell, image: Image) -> Listing:
    """It is empty if it is damaged or is another image's, and for an image that an earlier envkiln built."""
    with suppress(FileNotFoundError):
        seal, _, text = _path(layout, cell).read_bytes().partition(b"\n")
        if seal == _seal(text):
            digest, layers, conflicts, stand_ins = json.loads(text)
            if digest == image.digest:
                return Listing(tuple(ListedLayer(*layer) for layer in layers), conflicts, tuple(map(tuple, stand_ins)))
    return Listing()


def _seal(text: bytes) -> bytes:
    return hashlib.sha256(text).hexdigest().encode()


def _path(layout: Layout, cell: Cell) -> Path:
    return layout.path / LAYOUT_MARK / f"{fingerprint(cell.name, cell.platform.name)}.layers"
