"""Packs an image's files with mksquashfs. They are piped in as a tar stream, which preserves owners without root."""

import json
from pathlib import Path

from envkiln.base.archives.entry import EPOCH, Tree
from envkiln.base.archives.tar import tar_chunks
from envkiln.base.archives.trees import through_links
from envkiln.base.process import feed
from envkiln.model.paths import RECORDS
from envkiln.ship.export.packing.image import ImageToExport
from envkiln.tools import tool

_ROOT = ("-root-mode", "755", "-root-uid", "0", "-root-gid", "0")
_OPTIONS = ("-noappend", "-no-xattrs", "-exit-on-error", "-quiet", "-no-progress", "-mem", "512M")


def write_squashfs(source: ImageToExport, added: Tree, path: Path, offset: int = 0) -> None:
    """Write the image's files and `added` as a squashfs. The first `offset` bytes of `path` are left for the caller."""
    compression = ("-comp", "zstd" if _asks_for_zstd(source) else "gzip", "-Xcompression-level", "3")
    program = tool("mksquashfs", source.cache)
    feed(
        [program, "-", path.absolute(), "-tar", "-offset", str(offset), *compression, *_ROOT, *_OPTIONS],
        tar_chunks(source.tree | through_links(added, source.tree)),
        env={"SOURCE_DATE_EPOCH": str(EPOCH)},
        hint="the cache needs room for the whole file; free some space, or set ENVKILN_CACHE to a larger disk",
    )


def _asks_for_zstd(source: ImageToExport) -> bool:
    """Return whether the matrix itself sets `compression: zstd` for the image.

    It doesn't count if envkiln chose zstd from fleet.yaml: that file doesn't say whether the nodes' Linux kernels can
    mount a zstd squashfs, and all kernels read gzip.
    """
    lock = source.tree.get(f"{RECORDS}/lock.json")
    return source.image.layers[-1].media_type.endswith("zstd") and not (
        lock and "compression" in json.loads(lock.read())
    )
