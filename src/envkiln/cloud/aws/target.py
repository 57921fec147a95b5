"""AMIs: built in the first region, and copied from there to the others."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from pathlib import Path
from threading import Event
from typing import Any

from botocore.exceptions import ClientError

from envkiln.cloud.aws.account import Account
from envkiln.cloud.aws.region import BUILD_TAG, INPUTS_TAG, MACHINE_TAG, Region, code_of, talking
from envkiln.cloud.machine import Machine
from envkiln.cloud.model import Aws as AwsSection
from envkiln.cloud.target import Existing, Recipe, Setting, Source, Target
from envkiln.errors import EnvkilnError
from envkiln.facts import facts
from envkiln.publish.release import MachineImage

_ARCHITECTURES = {"x86_64": "amd64", "arm64": "arm64"}
_DEAD = ("failed", "error", "invalid")
_TAG_LENGTH = 256


class Aws(Target):
    builder = "amazon-ebs"
    plugin = "amazon"
    unpinned = Source(id="ami-00000000000000000", name="unpinned", root_device="/dev/sda1")

    def __init__(self, machine: Machine, cloud: str, setting: Setting) -> None:
        super().__init__(machine, cloud, setting)
        self._spec: AwsSection = getattr(machine.spec, cloud)
        self._account = Account(machine, cloud, self._spec)
        architecture = machine.platform.architecture
        self._instance_type = self._spec.instance_type or facts("cloud")["instance_types"]["aws"][architecture]
        known = setting.catalog.instance(self._instance_type)
        self._require_architecture(self._instance_type, known.platform.architecture if known else None)
        self._source: str = self._spec.source or machine.system.get(cloud, "").format(arch=architecture)
        if not self._source:
            raise machine.error(f"no AMI of {machine.spec.os} is known in {cloud}", hint="name one as its `source`")

    @property
    def wanted_source(self) -> str:
        return f"{self._spec.regions[0]} {self._source}"

    @property
    def shaping(self) -> object:
        return self._spec.encrypted, self._spec.kms_key, self._spec.packer

    def require_usable(self) -> None:
        self._account.require_regions()
        home, name = self._account.home, self._instance_type
        with talking(home.name):
            try:
                found = home.ec2.describe_instance_types(InstanceTypes=[str(name)])["InstanceTypes"][0]
            except ClientError as error:
                if not code_of(error).startswith("InvalidInstanceType"):
                    raise
                cause = f"{home.name} has no instance type {name}"
                raise self.machine.error(cause, hint="name another as `instance_type`", at=name) from None
        supported = found["ProcessorInfo"]["SupportedArchitectures"]
        self._require_architecture(name, next(filter(None, map(_ARCHITECTURES.get, supported)), supported[0]))

    def newest_source(self) -> Source:
        home, (owner, _, pattern) = self._account.home, self._source.partition("/")
        with talking(home.name):
            found = home.images(owner, name=pattern, state="available") if pattern else [home.by_id(str(owner))]
        wanted = self.machine.platform.architecture
        fitting = [each for each in found if each and _ARCHITECTURES.get(each["Architecture"]) == wanted]
        if not fitting:
            cause = f"{home.name} has no {wanted} AMI {self._source}"
            raise self.machine.error(cause, hint="name another as `source`", at=self._source)
        image = max(fitting, key=lambda each: (each["CreationDate"], each["Name"]))
        return Source(id=image["ImageId"], name=image["Name"], root_device=image["RootDeviceName"])

    def require_source(self, source: Source) -> None:
        with talking(self._account.home.name):
            if not self._account.home.by_id(source.id):
                raise self._gone(source)

    def builder_settings(self, recipe: Recipe, folder: Path) -> dict[str, Any]:
        spec, size = self._spec, self.machine.spec.disk_gb
        root = {"device_name": recipe.source.root_device, "volume_size": size, "volume_type": "gp3"}
        # Encrypting the builder's volume saves copying the AMI to encrypt it.
        encryption = {"encrypted": True, "kms_key_id": spec.kms_key} if spec.encrypted else {}
        temporary = {**spec.tags, "Name": recipe.name, BUILD_TAG: recipe.name}
        return {
            "region": spec.regions[0],
            "profile": spec.profile,
            "custom_endpoint_ec2": self._account.custom_endpoint,
            # Both are done already, by an SDK that knows today's regions.
            "skip_credential_validation": True,
            "skip_region_validation": True,
            "source_ami": recipe.source.id,
            "instance_type": self._instance_type,
            "launch_block_device_mappings": [root | encryption | {"delete_on_termination": True}],
            "metadata_options": {"http_endpoint": "enabled", "http_tokens": "required"},
            "run_tags": temporary,
            "run_volume_tags": temporary,
            "ssh_username": self.machine.system["user"],
            # Packer signs with RSA keys in a way that OpenSSH 8.8 and later refuse.
            "temporary_key_pair_type": "ed25519",
            "ami_name": recipe.name,
            "tags": self._tags(recipe),
            "aws_polling": {"delay_seconds": 5, "max_attempts": 1440},
        } | spec.packer

    def find(self, recipe: Recipe) -> MachineImage | None:
        home = self._account.home
        with talking(home.name):
            id = self._usable(home, recipe)
            return self._finish(home, recipe, id, Event()) if id else None

    def adopt(self, recipe: Recipe, artifact: str, folder: Path) -> MachineImage:
        home = self._account.home
        with talking(home.name):
            return self._finish(home, recipe, dict(each.split(":") for each in artifact.split(","))[home.name], Event())

    def publish(self, recipe: Recipe, built: MachineImage) -> Iterator[MachineImage | EnvkilnError]:
        regions, stop = self._account.regions.values(), Event()

        def publish_in(region: Region) -> MachineImage | EnvkilnError:
            try:
                with talking(region.name):
                    return self._publish_in(region, recipe, built, stop)
            except EnvkilnError as error:
                return error

        with ThreadPoolExecutor(len(regions)) as pool:
            try:
                yield from pool.map(publish_in, regions)
            finally:
                stop.set()

    def existing(self) -> list[Existing]:
        found = []
        for region in self._account.regions.values():
            with talking(region.name):
                for image in region.of_machine(self.machine.name):
                    created = datetime.fromisoformat(image["CreationDate"])
                    state = "failed" if image["State"] in _DEAD else image["State"]
                    found.append(
                        Existing(region.name, image["ImageId"], image["Name"], created, state, state == "available")
                    )
        return found

    def uses(self, images: list[Existing]) -> dict[str, str]:
        uses: dict[str, str] = {}
        for region in (self._account.regions[name] for name in {image.place for image in images}):
            with talking(region.name):
                uses |= region.uses(region.of_machine(self.machine.name))
                if self._parameter and (newest := region.parameter(self._parameter)):
                    uses[newest] = f"named by {self._parameter}"
        return uses

    def remove(self, image: Existing) -> None:
        region = self._account.regions[image.place]
        with talking(region.name):
            if found := region.by_id(image.id):
                region.remove(found)

    def leftovers(self, recipe: Recipe) -> list[str]:
        home = self._account.home
        with talking(home.name):
            return [f"{each} in {home.name}" for each in home.leftovers(recipe.name)]

    @property
    def _parameter(self) -> str | None:
        return self._spec.ssm_prefix and f"{self._spec.ssm_prefix.rstrip('/')}/{self.machine.name}"

    def _tags(self, recipe: Recipe) -> dict[str, str]:
        return {"Name": recipe.name, **self._spec.tags} | {
            MACHINE_TAG: self.machine.name,
            INPUTS_TAG: recipe.inputs,
            "envkiln:locks": recipe.contents.locks,
            "envkiln:source": recipe.source.id,
            "envkiln:cells": " ".join(each.cell.name for each in recipe.contents.images)[:_TAG_LENGTH],
        }

    def _usable(self, region: Region, recipe: Recipe) -> str | None:
        """An AMI that is done or under way. A failed one is removed, since it holds the name."""
        image = region.named(recipe.name)
        if image and image["State"] in _DEAD:
            self.setting.reporter.note(f"{self}: removing {image['ImageId']}, which failed in {region.name}")
            region.remove(image)
            return None
        return image["ImageId"] if image else None

    def _finish(self, region: Region, recipe: Recipe, id: str, stop: Event) -> MachineImage:
        image = region.wait_for(id, stop)
        region.tag(image, self._tags(recipe))
        region.require_imdsv2(image)
        return recipe.released(self.cloud, region.name, id)

    def _publish_in(self, region: Region, recipe: Recipe, built: MachineImage, stop: Event) -> MachineImage:
        spec, reporter = self._spec, self.setting.reporter
        if id := built.id if region.name == built.region else self._usable(region, recipe):
            image = self._finish(region, recipe, id, stop)
        else:
            with reporter.task(f"copy {recipe.name} to {region.name}"):
                encryption = {"Encrypted": spec.encrypted} | ({"KmsKeyId": str(spec.kms_key)} if spec.kms_key else {})
                id = region.copy(recipe.name, built.id, built.region, self._tags(recipe), encryption)
                image = self._finish(region, recipe, id, stop)
        if revoked := region.share(image.id, spec.share_with, public=spec.public):
            reporter.warn(f"{image.id} in {region.name} is no longer shared with {', '.join(revoked)}")
        if self._parameter:
            region.point(self._parameter, image.id)
        return image
