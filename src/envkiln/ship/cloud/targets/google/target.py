"""Images built on Compute Engine."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, cast

from envkiln.base.errors import EnvkilnError, suggest
from envkiln.model.release import MachineImage
from envkiln.ship.cloud.machine.machine import Machine
from envkiln.ship.cloud.machine.sections import GoogleSection
from envkiln.ship.cloud.machine.systems import cloud_facts
from envkiln.ship.cloud.machine.target import ListedImage, MachineBuild, SourceImage, Target, TargetContext
from envkiln.ship.cloud.targets.google.compute import relative
from envkiln.ship.cloud.targets.google.images import Images

ARCHITECTURES = {"X86_64": "amd64", "ARM64": "arm64"}


class GoogleTarget(Target):
    builder = "googlecompute"
    plugin = "googlecompute"
    unpinned = SourceImage(id="projects/unpinned/global/images/unpinned", name="unpinned")
    source_id = r"projects/[^/]+/global/images/[^/]+"

    def __init__(self, machine: Machine, cloud: str, context: TargetContext) -> None:
        super().__init__(machine, cloud, context)
        self._spec = cast(GoogleSection, machine.spec.google)
        self._images = Images(machine, self._spec, self.builder, context.reporter)
        self._compute = self._images.compute
        self._zone = f"projects/{self._spec.project}/zones/{self._spec.zone}"
        default = cloud_facts().instance_types["google"][machine.platform.architecture]
        self._instance_type = self._spec.instance_type or default
        known = context.catalog.instance(self._instance_type)
        self._require_architecture(self._instance_type, known.platform.architecture if known else None)
        self._has_gpu = bool(known and known.gpu)
        self.wanted_source = self._spec.source or machine.system.google[machine.platform.architecture]
        self.image_settings = self._spec.packer

    def require_usable(self) -> None:
        zone, name = self._spec.zone, self._instance_type
        zones = [zone["name"] for zone in self._compute.items(f"projects/{self._spec.project}/zones")]
        if zone not in zones:
            raise self.machine.error(f"unknown zone '{zone}'", hint=suggest(zone, zones, listing=False), at=zone)
        if not (found := self._compute.get(f"{self._zone}/machineTypes/{name}")):
            cause = f"{zone} has no instance type {name}"
            raise self.machine.error(cause, hint="name another as `instance_type`, or another zone", at=name)
        self._require_architecture(name, ARCHITECTURES.get(found.get("architecture")))

    def newest_source(self) -> SourceImage:
        project, name = self.wanted_source.split("/")
        images, wanted = f"projects/{project}/global/images", self.machine.platform.architecture
        image = self._compute.get(f"{images}/family/{name}") or self._compute.get(f"{images}/{name}")
        if not image or ARCHITECTURES.get(image.get("architecture"), wanted) != wanted:
            cause = f"there is no {wanted} family or image {self.wanted_source}"
            raise self.machine.error(cause, hint="name another as `source`", at=self._spec.source)
        return SourceImage(id=relative(image["selfLink"]), name=image["name"])

    def require_source(self, source: SourceImage) -> None:
        image = self._compute.get(source.id)
        if not image or image.get("deprecated", {}).get("state") in ("OBSOLETE", "DELETED"):
            raise self._gone(source)

    def builder_settings(self, build: MachineBuild, folder: Path) -> dict[str, Any]:
        # The newer machine types support only Hyperdisk.
        has_hyperdisk = self._instance_type.partition("-")[0].startswith(("c4", "n4", "m4", "a4", "g4"))
        return {
            "project_id": self._spec.project,
            "zone": self._spec.zone,
            "source_image": build.source.name,
            "source_image_project_id": [build.source.id.split("/")[1]],
            "machine_type": self._instance_type,
            "instance_name": _builder_name(build),
            "disk_name": _builder_name(build),
            "disk_size": self.machine.spec.disk_gb,
            "disk_type": "hyperdisk-balanced" if has_hyperdisk else "pd-balanced",
            "on_host_maintenance": "TERMINATE" if self._has_gpu else None,
            # The build instance needs no service account, and the project's SSH keys would leave accounts in the image.
            "disable_default_service_account": True,
            "metadata": {"block-project-ssh-keys": "TRUE"},
            "labels": dict(self._spec.labels),
            "ssh_username": "packer",
            "temporary_key_pair_type": "ed25519",
            "state_timeout": "30m",
            "image_name": build.name,
            "image_labels": self._images.labels(build),
        } | self._spec.packer

    def peek(self, build: MachineBuild) -> str | None:
        return self._images.peek(build)

    def find(self, build: MachineBuild) -> MachineImage | None:
        return self._released(build) if self._images.has(build) else None

    def adopt(self, build: MachineBuild, artifact: str, folder: Path) -> MachineImage:
        return build.released(self.cloud, self._spec.project, f"{self._images.collection}/{artifact}")

    def publish(self, build: MachineBuild, built: MachineImage) -> Iterator[MachineImage | EnvkilnError]:
        yield self._released(build, **self._images.publish(build))

    def existing(self) -> list[ListedImage]:
        return self._images.existing()

    def uses(self, images: list[ListedImage]) -> dict[str, str]:
        return self._images.uses()

    def is_shared(self, image: ListedImage) -> bool:
        return self._images.is_shared(image)

    def remove(self, image: ListedImage) -> None:
        self._images.remove(image)

    def leftovers(self, build: MachineBuild) -> list[str]:
        paths = (f"{self._zone}/{kind}/{_builder_name(build)}" for kind in ("instances", "disks"))
        return [path for path in paths if self._compute.get(path)]

    def _released(self, build: MachineBuild, **details: str) -> MachineImage:
        return build.released(self.cloud, self._spec.project, self._images.path(build), **details)


def _builder_name(build: MachineBuild) -> str:
    return f"{build.name}-build"
