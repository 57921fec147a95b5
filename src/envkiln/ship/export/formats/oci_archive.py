"""The oci-archive format, for skopeo, podman and containerd. It preserves the image's digest."""

from collections.abc import Iterator
from pathlib import Path

from envkiln.image.archive import oci_archive, write_archive
from envkiln.ship.export.packing.image import ImageToExport

SUFFIX = ".oci.tar"


def write(source: ImageToExport, path: Path) -> None:
    write_archive(path, chunks(source))


def chunks(source: ImageToExport) -> Iterator[bytes]:
    return oci_archive(source.image, source.name)
