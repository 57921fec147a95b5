"""The least time in which this machine could do a build's unavoidable work, with envkiln's own codecs."""

import hashlib
import os
import resource
import time
import zipfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from benchmark.measure import Figures, median_seconds
from benchmark.stage import Stage
from envkiln.base.archives.bzip2 import bzip2_chunks
from envkiln.base.archives.conda import stream_conda
from envkiln.base.archives.decompress import decompressed
from envkiln.base.archives.spool import blocks
from envkiln.base.archives.unzip import member_stream
from envkiln.base.process import output_of
from envkiln.build.assemble import CellBuild
from envkiln.layers.compress import BLOCK, Codec
from envkiln.layers.tar_stream import LARGE_FILE
from envkiln.model.editions import editions, newest_edition
from envkiln.model.lock import CondaPackage, Package
from envkiln.plan.recipes import COMPILE_WORKER, PackageLayer, Python
from envkiln.spec.cell import Cell
from envkiln.store.fetch.fetcher import Fetcher


class _Clock:
    def __init__(self) -> None:
        self.spent = defaultdict[str, float](float)

    @contextmanager
    def counting(self, work: str) -> Iterator[None]:
        start = time.thread_time()
        yield
        self.spent[work] += time.thread_time() - start

    def hash(self, plain: Iterable[bytes], packed: Iterable[bytes | bytearray]) -> None:
        """The registry hashes what it is sent once more."""
        with self.counting("hash"):
            for data in plain:
                hashlib.sha256(data)
            for block in packed:
                hashlib.sha256(block)
                hashlib.sha256(block)

    def decoded(self, chunks: Iterator[bytes]) -> Iterator[bytes]:
        while True:
            with self.counting("decompress"):
                chunk = next(chunks, None)
            if chunk is None:
                return
            yield chunk


def floor_of(stage: Stage, cell: Cell) -> Figures:
    """Downloading overlaps the rest, which spreads perfectly over the cores. No file is looked at or written."""
    stage.empty_the_cache()
    lock, cores = stage.project.locks.current(cell), len(os.sched_getaffinity(0))
    packages: list[Package] = sorted([*lock.conda, *lock.pypi], key=lambda package: -(package.size or 0))
    build = stage.project.builder.prepare(cell, lock)
    fetcher, start = build.provider.fetcher, time.process_time()
    with ThreadPoolExecutor(8) as pool:
        download = median_seconds(lambda: list(pool.map(fetcher.get, packages)), runs=1)
    spent = defaultdict(float, download=time.process_time() - start)
    spent["bytecode"] = _bytecode_seconds(build, packages, stage.folder)
    with ThreadPoolExecutor(cores) as pool:
        for clock in pool.map(lambda package: _packed(package, fetcher), packages):
            for work, seconds in clock.spent.items():
                spent[work] += seconds
    figures = {"seconds": max(download, sum(spent.values()) / cores), "download s": download}
    return figures | {f"{work} CPU s": seconds for work, seconds in spent.items()}


def _packed(package: Package, fetcher: Fetcher) -> _Clock:
    clock = _Clock()
    for block in blocks(_to_compress(package, fetcher, clock), BLOCK):
        with clock.counting("compress"):
            packed = Codec("gzip", editions()[newest_edition()].makers.streamed_levels["gzip"]).compressed(block)
        clock.hash([block], [packed])
    return clock


def _to_compress(package: Package, fetcher: Fetcher, clock: _Clock) -> Iterator[bytes]:
    path, rules = fetcher.get(package), editions()[newest_edition()].compression
    smallest_kept = rules.smallest_kept_stream if rules else LARGE_FILE
    if isinstance(package, CondaPackage) and package.file.endswith(".bz2"):
        yield from clock.decoded(bzip2_chunks(path, threads=1))
        return
    with zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            if isinstance(package, CondaPackage):
                yield from clock.decoded(decompressed(archive.open(member), member.filename))
            elif (stream := member_stream(archive, member)).deflated and stream.size >= smallest_kept:
                for chunk in clock.decoded(stream.chunks()):
                    clock.hash([chunk], [])
                clock.hash([], stream.deflated.span.chunks())
            else:
                yield from clock.decoded(stream.chunks())


def _bytecode_seconds(build: CellBuild, packages: list[Package], folder: Path) -> float:
    """In one process of the image's Python, for the packages that bring no bytecode."""
    python = next(layer.python for layer in build.recipes if isinstance(layer, PackageLayer) and layer.python)
    with (folder / "in").open("wb") as requests:
        for package in packages:
            for source in _sources(package, build.provider.fetcher.get(package), python):
                requests.write(b"".join(len(part).to_bytes(4, "little") + part for part in (b"module.py", source)))
    interpreter = f"{build.provider.root(python.runtime).path}{python.interpreter}"
    start = _childrens_seconds()
    output_of([interpreter, "-S", "-W", "ignore", build.cell.rules.path(COMPILE_WORKER), folder, "0"])
    return _childrens_seconds() - start


def _sources(package: Package, path: Path, python: Python) -> Iterator[bytes]:
    def is_compiled(name: str) -> bool:
        return python.compiles(f"{python.site_packages}/{name}")

    if not isinstance(package, CondaPackage):
        with zipfile.ZipFile(path) as wheel:
            yield from (wheel.read(name) for name in wheel.namelist() if is_compiled(name))
    elif package.noarch == "python":
        for name, entry, _ in stream_conda(path, package.file):
            if name.startswith("site-packages/") and is_compiled(name):
                yield entry.read()


def _childrens_seconds() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
