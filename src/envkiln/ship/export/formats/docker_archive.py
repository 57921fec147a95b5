"""The docker-archive format, for `docker load` and `podman load`."""

from collections.abc import Iterator
from pathlib import Path

from envkiln.image.archive import docker_archive, write_archive
from envkiln.ship.export.packing.image import ImageToExport

SUFFIX = ".docker.tar"


def write(source: ImageToExport, path: Path) -> None:
    write_archive(path, chunks(source))


def chunks(source: ImageToExport) -> Iterator[bytes]:
    return docker_archive(source.image, [source.name])
