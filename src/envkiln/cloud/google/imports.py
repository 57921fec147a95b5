"""Brings a qemu disk into Compute Engine by way of a bucket."""

import os
import tempfile
from pathlib import Path

from envkiln.buckets import open_bucket
from envkiln.cloud.google.images import Images
from envkiln.cloud.google.target import ARCHITECTURES
from envkiln.cloud.machine import Machine
from envkiln.cloud.model import GoogleImport
from envkiln.cloud.target import Recipe, Setting
from envkiln.process import output_of
from envkiln.publish.release import MachineImage

_GIB = 1 << 30


def pack_for_import(disk: Path, archive: Path) -> None:
    """Compute Engine takes a gzipped tar in GNU's old format, of one `disk.raw` of whole GiB."""
    raw = archive.with_name("disk.raw")
    output_of(["qemu-img", "convert", "-f", "qcow2", "-O", "raw", disk, raw])
    os.truncate(raw, -(-raw.stat().st_size // _GIB) * _GIB)
    fixed = ["--mtime=@1", "--owner=0", "--group=0", "--numeric-owner"]
    pack = ["tar", "--create", "--format=oldgnu", "--sparse", "--gzip", *fixed]
    output_of([*pack, "--file", archive.name, raw.name], cwd=archive.parent, hint="this needs GNU tar")
    raw.unlink()


class Importer:
    def __init__(self, machine: Machine, spec: GoogleImport, setting: Setting) -> None:
        self.images = Images(machine, spec, "qemu", setting.reporter)
        self._spec = spec
        self._bucket = open_bucket(spec.bucket)
        self._reporter = setting.reporter
        self._architecture = next(key for key, name in ARCHITECTURES.items() if name == machine.platform.architecture)

    def require_usable(self) -> None:
        self.images.existing()
        self._bucket.require_usable()

    def publish(self, recipe: Recipe, disk: Path) -> MachineImage:
        if not self.images.has(recipe):
            self._insert(recipe, self._upload(recipe, disk))
        details = self.images.publish(recipe)
        return recipe.released("qemu-google", self._spec.project, self.images.path(recipe), **details)

    def _upload(self, recipe: Recipe, disk: Path) -> str:
        name = f"{recipe.name}.tar.gz"
        if not self._bucket.exists(name):
            with tempfile.TemporaryDirectory(prefix=".pack-", dir=disk.parent) as folder:
                with self._reporter.task(f"pack {name}"):
                    pack_for_import(disk, Path(folder, name))
                self._bucket.upload(Path(folder, name), name, self._reporter)
        return self._bucket.location(name).replace("gs://", "https://storage.googleapis.com/", 1)

    def _insert(self, recipe: Recipe, url: str) -> None:
        image = {
            "name": recipe.name,
            "rawDisk": {"source": url},
            "architecture": self._architecture,
            "labels": self.images.labels(recipe),
            "guestOsFeatures": [{"type": each} for each in ("UEFI_COMPATIBLE", "GVNIC", "VIRTIO_SCSI_MULTIQUEUE")],
        }
        with self._reporter.task(f"import {recipe.name}"):
            self.images.compute.change("POST", self.images.collection, image)
