"""Reads conda packages, in both the .conda and the .tar.bz2 format."""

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
    """Return the files of a conda package, with its metadata under info/."""
    trees = (read_tar(spool.add(play())) for play in _tars(archive, name, threads))
    return {path: entry for tree in trees for path, entry in tree.items()}


def stream_conda(archive: Path, name: str, threads: int = FEWEST_THREADS) -> Iterator[Member]:
    """Yield the files of a conda package in archive order, in which the metadata usually comes first."""
    for play in _tars(archive, name, threads):
        yield from stream_tar(Tape(play))


def _tars(archive: Path, name: str, threads: int) -> list[Callable[[], Iterator[bytes]]]:
    """Return a function for each tar file inside a conda package, which yields that tar's decompressed bytes."""
    if not name.endswith(".conda"):
        return [partial(bzip2_chunks, archive, threads)]
    with reading(), zipfile.ZipFile(archive) as container:
        return [partial(_part, archive, part) for part in sorted(container.namelist()) if part.endswith(".tar.zst")]


def _part(archive: Path, part: str) -> Iterator[bytes]:
    with reading(), zipfile.ZipFile(archive) as container:
        yield from decompressed(container.open(part), part)
