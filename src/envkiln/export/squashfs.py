"""Packs an image's files with mksquashfs. They reach it as a tar stream, which keeps owners without root."""

from pathlib import Path

from envkiln.archives.entry import EPOCH, Tree
from envkiln.archives.tar import tar_chunks
from envkiln.archives.trees import landed
from envkiln.export.subject import Subject
from envkiln.process import feed
from envkiln.tools import tool

_ROOT = ("-root-mode", "755", "-root-uid", "0", "-root-gid", "0")
_OPTIONS = ("-noappend", "-no-xattrs", "-exit-on-error", "-quiet", "-no-progress", "-mem", "512M")


def write_squashfs(subject: Subject, added: Tree, path: Path, offset: int = 0) -> None:
    """With the files `added` for a runtime. The first `offset` bytes are left for the caller."""
    # Every kernel reads gzip. Whoever chose zstd layers has newer nodes.
    is_zstd = any(layer.media_type.endswith("zstd") for layer in subject.image.layers)
    compression = ("-comp", "zstd" if is_zstd else "gzip", "-Xcompression-level", "3")
    program = tool("mksquashfs", subject.cache)
    feed(
        [program, "-", path.absolute(), "-tar", "-offset", str(offset), *compression, *_ROOT, *_OPTIONS],
        tar_chunks(subject.tree | landed(added, subject.tree)),
        env={"SOURCE_DATE_EPOCH": str(EPOCH)},
        hint="it needs room for the whole file in the cache; ENVKILN_CACHE moves that",
    )
