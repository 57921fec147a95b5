"""Loads images into a local Docker or podman."""

from collections.abc import Iterable
from typing import NamedTuple

from envkiln.base.platforms import host_platform
from envkiln.base.process import feed
from envkiln.base.progress import Reporter
from envkiln.build.status import BuiltImages
from envkiln.image.archive import docker_archive
from envkiln.judge.gate import Gate
from envkiln.spec.cell import Cell


class Loaded(NamedTuple):
    cell: str
    platform: str
    digest: str
    engine: str


def load(cells: Iterable[Cell], engine: str, built: BuiltImages, reporter: Reporter, gate: Gate) -> list[Loaded]:
    """Load each cell's image into the engine, under the cell's name.

    An engine keeps one architecture for each name, so for a cell with several, this host's is loaded.
    """
    chosen = {cell.name: cell for cell in sorted(cells, key=lambda cell: (cell.name, cell.platform == host_platform()))}
    images = {name: built.current(cell) for name, cell in chosen.items()}
    gate({chosen[name]: image for name, image in images.items()})
    for name, image in images.items():
        with reporter.task(f"load {name} into {engine}"):
            hint = f"check that `{engine} info` works for you"
            hint += "; this image has zstd layers, which Docker before 23 can't load" if image.has_zstd_layers else ""
            feed([engine, "load", "--quiet"], docker_archive(image, [name]), hint=hint)
    return [Loaded(name, image.platform, image.digest, engine) for name, image in images.items()]
