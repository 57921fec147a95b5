"""The least time in which this machine could do a build's unavoidable work, with envkiln's own codecs."""

import hashlib
import os
import time
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from benchmark.measure import Figures, median_seconds
from benchmark.stage import Stage
from envkiln.base.archives.decompress import decompressed
from envkiln.base.archives.spool import blocks, chunks_of
from envkiln.layers.compress import BLOCK, COMPRESSORS
from envkiln.model.lock import Package
from envkiln.spec.cell import Cell


def floor_of(stage: Stage, cell: Cell) -> Figures:
    """Downloading overlaps the rest, which spreads perfectly over the cores. No file is looked at or written."""
    stage.empty_the_cache()
    lock = stage.project.locks.current(cell)
    packages: list[Package] = [*lock.conda, *lock.pypi]
    fetcher, spent = stage.project.builder.prepare(cell, lock).provider.fetcher, defaultdict[str, float](float)

    @contextmanager
    def counted(stage: str) -> Iterator[None]:
        start = time.process_time()
        yield
        spent[stage] += time.process_time() - start

    with counted("download"), ThreadPoolExecutor(8) as pool:
        download = median_seconds(lambda: list(pool.map(fetcher.get, packages)), runs=1)
    stream = blocks((chunk for package in packages for chunk in _contents(fetcher.get(package), package.file)), BLOCK)
    while True:
        with counted("decompress"):
            block = next(stream, None)
        if block is None:
            break
        with counted("compress"):
            packed = COMPRESSORS["gzip"](block)
        with counted("hash"):
            # The registry hashes what it is sent once more.
            for data in (block, packed, packed):
                hashlib.sha256(data)
    seconds = max(download, sum(spent.values()) / len(os.sched_getaffinity(0)))
    return {"seconds": seconds, "download s": download} | {
        f"{stage} CPU s": seconds for stage, seconds in spent.items()
    }


def _contents(path: Path, name: str) -> Iterator[bytes]:
    with path.open("rb") as file:
        if name.endswith(".bz2"):
            yield from decompressed(file, name)
            return
        with zipfile.ZipFile(file) as archive:
            for member in archive.namelist():
                stream = archive.open(member)
                yield from decompressed(stream, member) if name.endswith(".conda") else chunks_of(stream)
