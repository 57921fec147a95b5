"""Builds AMIs in the first region, and copies them from there to the others."""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from threading import Event
from typing import Any

from botocore.exceptions import ClientError

from envkiln.base.errors import EnvkilnError
from envkiln.model.release import MachineImage
from envkiln.ship.cloud.machine.machine import Machine
from envkiln.ship.cloud.machine.sections import AwsSection
from envkiln.ship.cloud.machine.systems import cloud_facts
from envkiln.ship.cloud.machine.target import (
    ListedImage,
    MachineBuild,
    PackerLaunch,
    SourceImage,
    Target,
    TargetContext,
)
from envkiln.ship.cloud.targets.aws.account import AwsAccount
from envkiln.ship.cloud.targets.aws.region import (
    BUILD_TAG,
    INPUTS_TAG,
    MACHINE_TAG,
    Region,
    code_of,
    explaining_aws_errors,
)
from envkiln.ship.cloud.targets.aws.ssh_access import launch_access, template_access
from envkiln.ship.cloud.targets.aws.uses import uses_in

_ARCHITECTURES = {"x86_64": "amd64", "arm64": "arm64"}
_DEAD = ("failed", "error", "invalid")
_TAG_LENGTH = 256
_OWN_SIGN_IN = {"profile", "access_key", "shared_credentials_file", "vault_aws_engine", "mfa_code"}


class AwsTarget(Target):
    builder = "amazon-ebs"
    plugin = "amazon"
    unpinned = SourceImage(id="ami-00000000000000000", name="unpinned", root_device="/dev/sda1")
    source_id = r"ami-[0-9a-f]+"

    def __init__(self, machine: Machine, cloud: str, context: TargetContext) -> None:
        super().__init__(machine, cloud, context)
        self._spec: AwsSection = getattr(machine.spec, cloud)
        self._account = AwsAccount(machine, cloud, self._spec)
        architecture = machine.platform.architecture
        self._instance_type = self._spec.instance_type or cloud_facts().instance_types["aws"][architecture]
        known = context.catalog.instance(self._instance_type)
        self._require_architecture(self._instance_type, known.platform.architecture if known else None)
        self._source: str = self._spec.source or getattr(machine.system, cloud).format(arch=architecture)
        if not self._source:
            raise machine.error(f"no AMI of {machine.spec.os} is known in {cloud}", hint="name one as its `source`")
        self.wanted_source = f"{self._spec.regions[0]} {self._source}"
        self.image_settings = (self._spec.encrypted, self._spec.kms_key, self._spec.packer)
        self._parameter = self._spec.ssm_prefix and f"{self._spec.ssm_prefix.rstrip('/')}/{machine.name}"

    def require_usable(self) -> None:
        self._account.require_regions()
        home, name = self._account.home, self._instance_type
        with explaining_aws_errors(home.name):
            try:
                found = home.ec2.describe_instance_types(InstanceTypes=[str(name)])["InstanceTypes"][0]
            except ClientError as error:
                if not code_of(error).startswith("InvalidInstanceType"):
                    raise
                cause = f"{home.name} has no instance type {name}"
                raise self.machine.error(cause, hint="name another as `instance_type`", at=name) from None
        supported = found["ProcessorInfo"]["SupportedArchitectures"]
        self._require_architecture(name, next(filter(None, map(_ARCHITECTURES.get, supported)), supported[0]))

    def newest_source(self) -> SourceImage:
        home, (owner, _, pattern) = self._account.home, self._source.partition("/")
        with explaining_aws_errors(home.name):
            found = home.images(owner, name=pattern, state="available") if pattern else [home.by_id(str(owner))]
        wanted = self.machine.platform.architecture
        fitting = [image for image in found if image and _ARCHITECTURES.get(image["Architecture"]) == wanted]
        if not fitting:
            cause = f"{home.name} has no {wanted} AMI {self._source}"
            raise self.machine.error(cause, hint="name another as `source`", at=self._source)
        image = max(fitting, key=lambda image: (image["CreationDate"], image["Name"]))
        return SourceImage(id=image["ImageId"], name=image["Name"], root_device=image["RootDeviceName"])

    def require_source(self, source: SourceImage) -> None:
        with explaining_aws_errors(self._account.home.name):
            if not self._account.home.by_id(source.id):
                raise self._gone(source)

    def builder_settings(self, build: MachineBuild, folder: Path) -> dict[str, Any]:
        spec, size = self._spec, self.machine.spec.disk_gb
        root = {"device_name": build.source.root_device, "volume_size": size, "volume_type": "gp3"}
        # Encrypting the builder's volume saves copying the AMI to encrypt it.
        encryption = {"encrypted": True, "kms_key_id": spec.kms_key} if spec.encrypted else {}
        temporary = {**spec.tags, "Name": build.name, BUILD_TAG: build.name}
        return {
            "region": spec.regions[0],
            "profile": spec.profile,
            # Packer's SDK is too old to read these variables itself.
            "custom_endpoint_ec2": os.environ.get("AWS_ENDPOINT_URL_EC2") or os.environ.get("AWS_ENDPOINT_URL"),
            # envkiln has already validated both, with an SDK that knows the current regions.
            "skip_credential_validation": True,
            "skip_region_validation": True,
            "source_ami": build.source.id,
            "instance_type": self._instance_type,
            "launch_block_device_mappings": [root | encryption | {"delete_on_termination": True}],
            "metadata_options": {"http_endpoint": "enabled", "http_tokens": "required"},
            "run_tags": temporary,
            "run_volume_tags": temporary,
            **template_access(spec.packer),
            "ssh_username": self.machine.system.user,
            # Packer signs with RSA keys in a way that OpenSSH 8.8 and later refuse.
            "temporary_key_pair_type": "ed25519",
            "ami_name": build.name,
            "tags": self._tags(build),
            "aws_polling": {"delay_seconds": 5, "max_attempts": 1440},
        } | spec.packer

    @contextmanager
    def launching(self) -> Iterator[PackerLaunch]:
        access = launch_access(self._spec.packer)
        if self._spec.packer.keys() & _OWN_SIGN_IN:
            yield PackerLaunch(access)
        else:
            with self._account.lent() as variables:
                yield PackerLaunch(access | {"profile": None}, variables)

    def peek(self, build: MachineBuild) -> str | None:
        home = self._account.home
        with explaining_aws_errors(home.name):
            image = home.named(build.name)
        return image["ImageId"] if image and image["State"] not in _DEAD else None

    def find(self, build: MachineBuild) -> MachineImage | None:
        home = self._account.home
        with explaining_aws_errors(home.name):
            id = self._usable(home, build)
            return self._finish(home, build, id, Event()) if id else None

    def adopt(self, build: MachineBuild, artifact: str, folder: Path) -> MachineImage:
        home = self._account.home
        with explaining_aws_errors(home.name):
            return self._finish(
                home, build, dict(place.split(":") for place in artifact.split(","))[home.name], Event()
            )

    def publish(self, build: MachineBuild, built: MachineImage) -> Iterator[MachineImage | EnvkilnError]:
        regions, stop = self._account.regions.values(), Event()

        def publish_in(region: Region) -> MachineImage | EnvkilnError:
            try:
                with explaining_aws_errors(region.name):
                    return self._publish_in(region, build, built, stop)
            except EnvkilnError as error:
                return error

        with ThreadPoolExecutor(len(regions)) as pool:
            try:
                yield from pool.map(publish_in, regions)
            finally:
                stop.set()

    def existing(self) -> list[ListedImage]:
        found = []
        for region in self._account.regions.values():
            with explaining_aws_errors(region.name):
                for image in region.of_machine(self.machine.name):
                    created = datetime.fromisoformat(image["CreationDate"])
                    state = "failed" if image["State"] in _DEAD else image["State"]
                    found.append(
                        ListedImage(region.name, image["ImageId"], image["Name"], created, state, state == "available")
                    )
        return found

    def uses(self, images: list[ListedImage]) -> dict[str, str]:
        uses: dict[str, str] = {}
        for region in (self._account.regions[name] for name in {image.place for image in images}):
            with explaining_aws_errors(region.name):
                uses |= uses_in(region, region.of_machine(self.machine.name))
                if self._parameter and (newest := region.parameter(self._parameter)):
                    uses[newest] = f"named by {self._parameter}"
        return uses

    def is_shared(self, image: ListedImage) -> bool:
        with explaining_aws_errors(image.place):
            return bool(self._account.regions[image.place].permissions(image.id))

    def remove(self, image: ListedImage) -> None:
        region = self._account.regions[image.place]
        with explaining_aws_errors(region.name):
            if found := region.by_id(image.id):
                region.remove(found)

    def leftovers(self, build: MachineBuild) -> list[str]:
        home = self._account.home
        with explaining_aws_errors(home.name):
            return [f"{leftover} in {home.name}" for leftover in home.leftovers(build.name)]

    def _tags(self, build: MachineBuild) -> dict[str, str]:
        return {"Name": build.name, **self._spec.tags} | {
            MACHINE_TAG: self.machine.name,
            INPUTS_TAG: build.inputs,
            "envkiln:locks": build.contents.locks,
            "envkiln:source": build.source.id,
            "envkiln:cells": " ".join(image.cell.name for image in build.contents.images)[:_TAG_LENGTH],
        }

    def _usable(self, region: Region, build: MachineBuild) -> str | None:
        """Return the id of the build's AMI if it is ready or pending. Remove a failed AMI, which blocks the name."""
        image = region.named(build.name)
        if image and image["State"] in _DEAD:
            self.context.reporter.note(f"{self}: removing {image['ImageId']}, which failed in {region.name}")
            region.remove(image)
            return None
        return image["ImageId"] if image else None

    def _finish(self, region: Region, build: MachineBuild, id: str, stop: Event) -> MachineImage:
        image = region.wait_for(id, stop)
        region.tag(image, self._tags(build))
        region.require_imdsv2(image)
        return build.released(self.cloud, region.name, id)

    def _publish_in(self, region: Region, build: MachineBuild, built: MachineImage, stop: Event) -> MachineImage:
        spec, reporter = self._spec, self.context.reporter
        if id := built.id if region.name == built.region else self._usable(region, build):
            image = self._finish(region, build, id, stop)
        else:
            with reporter.task(f"copy {build.name} to {region.name}"):
                encryption = {"Encrypted": spec.encrypted} | ({"KmsKeyId": str(spec.kms_key)} if spec.kms_key else {})
                id = region.copy(build.name, built.id, built.region, self._tags(build), encryption)
                image = self._finish(region, build, id, stop)
        if revoked := region.share(image.id, spec.share_with, public=spec.public):
            reporter.warn(f"{image.id} in {region.name} is no longer shared with {', '.join(revoked)}")
        if self._parameter:
            region.point(self._parameter, image.id)
        return image
