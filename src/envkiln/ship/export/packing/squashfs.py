"""Packs an image's files with mksquashfs. They reach it as a tar stream, which keeps owners without root."""

from pathlib import Path

from envkiln.base.archives.entry import EPOCH, Tree
from envkiln.base.archives.tar import tar_chunks
from envkiln.base.archives.trees import through_links
from envkiln.base.process import feed
from envkiln.ship.export.packing.image import ImageToExport
from envkiln.tools import tool

_ROOT = ("-root-mode", "755", "-root-uid", "0", "-root-gid", "0")
_OPTIONS = ("-noappend", "-no-xattrs", "-exit-on-error", "-quiet", "-no-progress", "-mem", "512M")


def write_squashfs(source: ImageToExport, added: Tree, path: Path, offset: int = 0) -> None:
    """With the files `added` for a runtime. The first `offset` bytes are left for the caller."""
    # Every kernel reads gzip. Whoever chose zstd layers has newer nodes.
    is_zstd = any(layer.media_type.endswith("zstd") for layer in source.image.layers)
    compression = ("-comp", "zstd" if is_zstd else "gzip", "-Xcompression-level", "3")
    program = tool("mksquashfs", source.cache)
    feed(
        [program, "-", path.absolute(), "-tar", "-offset", str(offset), *compression, *_ROOT, *_OPTIONS],
        tar_chunks(source.tree | through_links(added, source.tree)),
        env={"SOURCE_DATE_EPOCH": str(EPOCH)},
        hint="it needs room for the whole file in the cache; ENVKILN_CACHE moves that",
    )
