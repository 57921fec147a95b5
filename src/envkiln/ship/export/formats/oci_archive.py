"""For skopeo, podman and containerd. It keeps the image's digest."""

from pathlib import Path

from envkiln.image.archive import oci_archive, write_archive
from envkiln.ship.export.packing.image import ImageToExport

SUFFIX = ".oci.tar"


def write(source: ImageToExport, path: Path) -> None:
    write_archive(path, oci_archive(source.image, source.name))
