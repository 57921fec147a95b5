"""Records which recipe produced each layer of a built image.

The list is kept in the layout, for `publish` to upload.
"""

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
    """The recipe's key, which is the same on every machine."""
    blob: dict[str, Any]
    notes: dict[str, Any]
    folder: str
    """The name of the cache entry that has the layer's claims.json, which lists the files of each package.

    A layer that was reused from a registry has no such entry.
    """
    holds_only_packages: bool = False
    """Whether the layer contains only packages, and so may be uploaded before the gate runs."""


class Listing(NamedTuple):
    layers: tuple[ListedLayer, ...] = ()
    """The layers that another machine may reuse, including empty layers, which the image itself omits."""
    conflicts: str = ""
    """The cache key of the list of paths at which two of the image's packages install different files."""
    stand_ins: tuple[tuple[str, str], ...] = ()
    """The (name in a registry, local cache key) of each build of a user's project with placeholder modules.

    Such a build lets envkiln apply later edits to the modules without running the build tools.
    """


def write_listing(layout: Layout, cell: Cell, image: Image, listing: Listing) -> None:
    text = json.dumps([image.digest, *listing]).encode()
    data, path = b"%s\n%s" % (_seal(text), text), _path(layout, cell)
    if not path.exists() or path.read_bytes() != data:
        write_atomically(path, data)


def read_listing(layout: Layout, cell: Cell, image: Image) -> Listing:
    """Return the stored listing for `image`, or an empty one if it is missing, damaged or for another image."""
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
