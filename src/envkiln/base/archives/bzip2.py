"""Decodes the bzip2 file of an old conda package, which is much of the cost of an old CUDA cell."""

import atexit
from collections.abc import Iterator
from pathlib import Path

import indexed_bzip2

from envkiln.base.archives.entry import as_damage
from envkiln.base.archives.spool import chunks_of

FEWEST_THREADS = 2
"""With a single thread, indexed_bzip2 would hold the GIL while it decodes, and stop all other packing."""
_MOST_THREADS = 8
"""Each decodes ahead of the reader, and a block of zeros takes 45 MB."""
_BYTES_PER_THREAD = 4 << 20


def threads_for(size: int, cores: int) -> int:
    return max(FEWEST_THREADS, min(size // _BYTES_PER_THREAD, cores, _MOST_THREADS))


def bzip2_chunks(archive: Path, threads: int) -> Iterator[bytes]:
    with as_damage(RuntimeError, ValueError), indexed_bzip2.open(str(archive), parallelization=threads) as reader:
        # An error's traceback may keep this open, and the library's threads abort a Python that is shutting down.
        atexit.register(reader.close)
        try:
            yield from chunks_of(reader)
        finally:
            atexit.unregister(reader.close)
