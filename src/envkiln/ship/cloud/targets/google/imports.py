"""Imports a qemu disk into Compute Engine through a bucket."""

import os
from pathlib import Path

from envkiln.base.process import output_of
from envkiln.model.release import MachineImage
from envkiln.ship.cloud.folders import build_folder
from envkiln.ship.cloud.machine.machine import Machine
from envkiln.ship.cloud.machine.sections import GoogleImport
from envkiln.ship.cloud.machine.target import MachineBuild, TargetContext
from envkiln.ship.cloud.targets.google.images import Images
from envkiln.ship.cloud.targets.google.target import ARCHITECTURES
from envkiln.store.buckets import open_bucket

_GIB = 1 << 30


def pack_for_import(disk: Path, archive: Path) -> None:
    """Pack a qcow2 disk as Compute Engine requires: a gzipped, old-GNU-format tar of one `disk.raw` of whole GiB."""
    raw = archive.with_name("disk.raw")
    output_of(["qemu-img", "convert", "-f", "qcow2", "-O", "raw", disk, raw])
    os.truncate(raw, -(-raw.stat().st_size // _GIB) * _GIB)
    fixed = ["--mtime=@1", "--owner=0", "--group=0", "--numeric-owner"]
    pack = ["tar", "--create", "--format=oldgnu", "--sparse", "--gzip", *fixed]
    output_of([*pack, "--file", archive.name, raw.name], cwd=archive.parent, hint="this needs GNU tar")
    raw.unlink()


class Importer:
    def __init__(self, machine: Machine, spec: GoogleImport, context: TargetContext) -> None:
        self.images = Images(machine, spec, "qemu", context.reporter)
        self._spec = spec
        self._bucket = open_bucket(spec.bucket)
        self._folder = context.folder
        self._reporter = context.reporter
        self._architecture = next(key for key, name in ARCHITECTURES.items() if name == machine.platform.architecture)

    def require_usable(self) -> None:
        self.images.existing()
        self._bucket.require_usable()

    def publish(self, build: MachineBuild, disk: Path) -> MachineImage:
        if not self.images.has(build):
            self._insert(build, self._upload(build, disk))
        details = self.images.publish(build)
        return build.released("qemu-google", self._spec.project, self.images.path(build), **details)

    def _upload(self, build: MachineBuild, disk: Path) -> str:
        name = f"{build.name}.tar.gz"
        if not self._bucket.exists(name):
            with build_folder(self._folder) as folder:
                with self._reporter.task(f"pack {name}"):
                    pack_for_import(disk, folder / name)
                self._bucket.upload(folder / name, name, self._reporter)
        return self._bucket.location(name).replace("gs://", "https://storage.googleapis.com/", 1)

    def _insert(self, build: MachineBuild, url: str) -> None:
        image = {
            "name": build.name,
            "rawDisk": {"source": url},
            "architecture": self._architecture,
            "labels": self.images.labels(build),
            "guestOsFeatures": [
                {"type": feature} for feature in ("UEFI_COMPATIBLE", "GVNIC", "VIRTIO_SCSI_MULTIQUEUE")
            ],
        }
        with self._reporter.task(f"import {build.name}"):
            self.images.compute.change("POST", self.images.collection, image)
