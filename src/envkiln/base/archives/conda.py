"""Opens conda packages in both of their formats."""

import zipfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from envkiln.base.archives.bzip2 import FEWEST_THREADS, bzip2_chunks
from envkiln.base.archives.decompress import decompressed, reading
from envkiln.base.archives.entry import Tree
from envkiln.base.archives.spool import Spool
from envkiln.base.archives.tape import Tape
from envkiln.base.archives.untar import Member, read_tar, stream_tar


def open_conda(archive: Path, name: str, spool: Spool, threads: int = FEWEST_THREADS) -> Tree:
    """The package's files, with its metadata under info/."""
    trees = (read_tar(spool.add(play())) for play in _tars(archive, name, threads))
    return {path: entry for tree in trees for path, entry in tree.items()}


def stream_conda(archive: Path, name: str, threads: int = FEWEST_THREADS) -> Iterator[Member]:
    """In the package's own order, in which the metadata comes first as a rule."""
    for play in _tars(archive, name, threads):
        yield from stream_tar(Tape(play))


def _tars(archive: Path, name: str, threads: int) -> list[Callable[[], Iterator[bytes]]]:
    """Each function decompresses one of the package's tar files."""
    if not name.endswith(".conda"):
        return [partial(bzip2_chunks, archive, threads)]
    with reading(), zipfile.ZipFile(archive) as container:
        return [partial(_part, archive, part) for part in sorted(container.namelist()) if part.endswith(".tar.zst")]


def _part(archive: Path, part: str) -> Iterator[bytes]:
    with reading(), zipfile.ZipFile(archive) as container:
        yield from decompressed(container.open(part), part)
