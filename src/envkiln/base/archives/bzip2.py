"""Decompresses old conda packages in parallel. Their bzip2 takes much of the build time of an old CUDA cell.

mibz2 is faster than indexed_bzip2, but it rejects bytes after a stream's end, which a locked package may have.
"""

import atexit
from collections.abc import Iterator
from pathlib import Path

import indexed_bzip2

from envkiln.base.archives.entry import as_bad_archive
from envkiln.base.archives.spool import chunks_of

FEWEST_THREADS = 2
"""The minimum thread count. With one thread, indexed_bzip2 holds the GIL while it decodes, which stalls all others."""
_MOST_THREADS = 8
"""The maximum thread count. Each thread decodes ahead of the reader, and one block of zeros takes 45 MB of memory."""
_BYTES_PER_THREAD = 4 << 20


def threads_for(size: int, cores: int) -> int:
    return max(FEWEST_THREADS, min(size // _BYTES_PER_THREAD, cores, _MOST_THREADS))


def bzip2_chunks(archive: Path, threads: int) -> Iterator[bytes]:
    with as_bad_archive(RuntimeError, ValueError), indexed_bzip2.open(str(archive), parallelization=threads) as reader:
        # A traceback may keep the reader open until exit, and its threads then abort Python. So close it at exit.
        atexit.register(reader.close)
        try:
            yield from chunks_of(reader)
        finally:
            atexit.unregister(reader.close)
