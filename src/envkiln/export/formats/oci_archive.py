"""For skopeo, podman and containerd. It keeps the image's digest."""

from pathlib import Path

from envkiln.export.archive import oci_archive, write_archive
from envkiln.export.subject import Subject

SUFFIX = ".oci.tar"


def write(subject: Subject, path: Path) -> None:
    write_archive(path, oci_archive(subject.image, subject.name))
