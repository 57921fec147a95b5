"""An image's files, read from its layers. The cache's unpacked copies are not used, since no digest covers them."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from envkiln.base.archives.entry import BadArchive, Tree
from envkiln.base.archives.read import read_archive
from envkiln.base.archives.spool import Spool
from envkiln.base.archives.trees import stacked
from envkiln.image.archive import damaged_layer, require_intact
from envkiln.image.oci import Blob, Image

_LAYERS_AT_ONCE = 4


def verified_tree(image: Image, scratch: Path, stack: ExitStack) -> Tree:
    """Its contents lie in `scratch` until `stack` is closed."""
    spools = [stack.enter_context(Spool(scratch)) for _ in image.layers]
    with ThreadPoolExecutor(_LAYERS_AT_ONCE) as pool:
        return stacked(list(pool.map(_read, image.layers, spools)))


def _read(layer: Blob, spool: Spool) -> Tree:
    require_intact(layer)
    try:
        return read_archive(layer.path, layer.media_type, spool)
    except BadArchive as error:
        raise damaged_layer(layer, str(error)) from None
