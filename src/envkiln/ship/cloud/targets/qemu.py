"""Builds disks with qemu: for on-premises clusters, for tests, and for import into Compute Engine."""

import base64
import json
import shutil
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from envkiln.base.errors import EnvkilnError, shown
from envkiln.base.hashing import file_sha256
from envkiln.base.platforms import ARM64, host_platform
from envkiln.base.process import output_of
from envkiln.model.release import MachineImage
from envkiln.ship.cloud.machine.machine import Machine
from envkiln.ship.cloud.machine.sections import QemuSection
from envkiln.ship.cloud.machine.target import ListedImage, MachineBuild, SourceImage, Target, TargetContext
from envkiln.ship.cloud.machine.template import command_of
from envkiln.ship.cloud.targets.disk_address import download_disk, public_address
from envkiln.ship.cloud.targets.disk_uses import local_uses

if TYPE_CHECKING:
    from envkiln.ship.cloud.targets.google.imports import Importer

_HERE = "local"
_QCOW2 = b"QFI\xfb"


class QemuTarget(Target):
    builder = "qemu"
    plugin = "qemu"
    unpinned = SourceImage(id="0" * 64, name="unpinned")
    source_id = r"[0-9a-f]{64}"

    def __init__(self, machine: Machine, cloud: str, context: TargetContext) -> None:
        super().__init__(machine, cloud, context)
        self._spec = cast(QemuSection, machine.spec.qemu)
        self._emulator = str(self._spec.packer.get("qemu_binary", f"qemu-system-{machine.platform.machine}"))
        self._disks = context.folder / "disks" / machine.name
        self.wanted_source = public_address(self._spec.source)
        self.image_settings = self._spec.packer

    @cached_property
    def _importer(self) -> "Importer | None":
        if not self._spec.import_to_google:
            return None
        from envkiln.ship.cloud.targets.google.imports import Importer

        return Importer(self.machine, self._spec.import_to_google, self.context)

    def require_usable(self) -> None:
        if self._importer:
            self._importer.require_usable()

    def newest_source(self) -> SourceImage:
        name = self.wanted_source.rpartition("/")[2]
        if "://" not in self._spec.source:
            if not (path := self._spec.source.as_path()).is_file():
                hint = "give a URL, or a path from this file's folder"
                raise self.machine.error(f"there is no disk at {shown(path)}", hint=hint, at=self._spec.source)
            return SourceImage(id=file_sha256(path), name=name)
        cache = self.context.cache
        with cache.scratch() as scratch:
            sha256 = download_disk(self._spec.source, scratch / "disk", self.context.reporter)
            cache.ensure("downloads", sha256, (scratch / "disk").rename)
        return SourceImage(id=sha256, name=name)

    def require_source(self, source: SourceImage) -> None:
        for program in (self._emulator, "qemu-img"):
            if not shutil.which(program):
                raise EnvkilnError(f"{self} needs {program}", hint="install qemu from your system's packages")
        if cached := "://" in self._spec.source and self.context.cache.find("downloads", source.id):
            if file_sha256(cached) == source.id:
                return
            self.context.cache.discard(cached)
        if self.newest_source().id != source.id:
            raise self._gone(source)

    def builder_settings(self, build: MachineBuild, folder: Path) -> dict[str, Any]:
        output_of(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "envkiln-build", "-f", folder / "key"])
        key = (folder / "key.pub").read_text().strip()
        user_data = json.dumps({"disable_root": False, "users": [{"name": "root", "ssh_authorized_keys": [key]}]})
        credential = f"io.systemd.credential.binary:ssh.authorized_keys.root={base64.b64encode(key.encode()).decode()}"
        is_url = "://" in self._spec.source
        disk = self.context.cache.entry("downloads", build.source.id) if is_url else self._spec.source.as_path()
        settings = {
            "iso_url": str(disk.absolute()),
            "iso_checksum": f"sha256:{build.source.id}",
            "disk_image": True,
            "disk_size": f"{self.machine.spec.disk_gb}G",
            "disk_discard": "unmap",
            "output_directory": "output",
            "vm_name": "disk.qcow2",
            "qemu_binary": self._emulator,
            "cpus": 2,
            "cpu_model": "max",
            "memory": 4096,
            "headless": True,
            "boot_wait": "1s",
            # root gets the SSH key through cloud-init or, if the disk has no cloud-init, through systemd 252 or later.
            "http_bind_address": "127.0.0.1",
            "http_content": {"/meta-data": "", "/vendor-data": "", "/user-data": f"#cloud-config\n{user_data}\n"},
            "qemuargs": [
                ["-smbios", "type=1,serial=ds=nocloud-net;s=http://{{ .HTTPIP }}:{{ .HTTPPort }}/"],
                ["-smbios", f"type=11,value={credential}"],
                # Packer's default would open the guest's SSH port on every address of the host, so bind to loopback.
                ["-netdev", "user,id=user.0,hostfwd=tcp:127.0.0.1:{{ .SSHHostPort }}-:22"],
            ],
            "ssh_username": "root",
            "ssh_private_key_file": "key",
            "ssh_timeout": "30m",
            "ssh_handshake_attempts": 1000,
            "shutdown_command": f"{command_of('seal')} && sudo systemctl poweroff",
            "shutdown_timeout": "15m",
        }
        if self.machine.platform == ARM64:
            settings |= {"machine_type": "virt", "firmware": "/usr/share/qemu-efi-aarch64/QEMU_EFI.fd"}
        if self.machine.platform != host_platform():
            settings["accelerator"] = "tcg"
        return settings | self._spec.packer

    def peek(self, build: MachineBuild) -> str | None:
        if not (disk := self._disks / f"{build.name}.qcow2").is_file():
            return None
        with disk.open("rb") as file:
            start = file.read(len(_QCOW2))
        if start == _QCOW2 or (start and self._spec.packer.get("format") == "raw"):
            return str(disk.absolute())
        self.context.reporter.warn(f"{self}: {shown(disk)} is damaged, so it is treated as not built")
        return None

    def find(self, build: MachineBuild) -> MachineImage | None:
        return build.released(self.cloud, "", disk) if (disk := self.peek(build)) else None

    def adopt(self, build: MachineBuild, artifact: str, folder: Path) -> MachineImage:
        self._disks.mkdir(parents=True, exist_ok=True)
        disk = (folder / "output" / "disk.qcow2").rename(self._disks / f"{build.name}.qcow2")
        return build.released(self.cloud, "", str(disk.absolute()))

    def publish(self, build: MachineBuild, built: MachineImage) -> Iterator[MachineImage | EnvkilnError]:
        yield built
        if self._importer:
            yield self._importer.publish(build, Path(built.id))

    def existing(self) -> list[ListedImage]:
        disks = [
            ListedImage(
                _HERE, str(path.absolute()), path.stem, datetime.fromtimestamp(path.stat().st_mtime, UTC), "built"
            )
            for path in self._disks.glob(f"envkiln-{self.machine.name}-{'[0-9a-f]' * 12}.qcow2")
            if path.is_file()
        ]
        return disks + (self._importer.images.existing() if self._importer else [])

    def uses(self, images: list[ListedImage]) -> dict[str, str]:
        disks = [image.id for image in images if image.place == _HERE]
        return local_uses(disks) | (self._importer.images.uses() if self._importer else {})

    def is_shared(self, image: ListedImage) -> bool:
        return bool(self._importer and image.place != _HERE and self._importer.images.is_shared(image))

    def remove(self, image: ListedImage) -> None:
        if self._importer and image.place != _HERE:
            self._importer.images.remove(image)
        else:
            Path(image.id).unlink()
