"""For `docker load` and `podman load`."""

from pathlib import Path

from envkiln.export.archive import docker_archive, write_archive
from envkiln.export.subject import Subject

SUFFIX = ".docker.tar"


def write(subject: Subject, path: Path) -> None:
    write_archive(path, docker_archive(subject.image, [subject.name]))
