"""One account's AMIs in one region."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from threading import Event
from typing import Any

from botocore.exceptions import BotoCoreError, ClientError
from botocore.parsers import ResponseParserError

from envkiln.base.errors import EnvkilnError, Stopped

Ami = dict[str, Any]

MACHINE_TAG = "envkiln:machine"
INPUTS_TAG = "envkiln:inputs"
BUILD_TAG = "envkiln:build"

_POLL_SECONDS = 15
_POLLS = 4 * 3600 // _POLL_SECONDS
_LIVE = ("pending", "running", "stopping", "stopped")


@contextmanager
def explaining_aws_errors(place: str) -> Iterator[None]:
    try:
        yield
    except (ClientError, BotoCoreError, ResponseParserError) as error:
        hint = "check your AWS permissions; the manual lists those needed in docs/integrations/machine-images.md"
        raise EnvkilnError(f"{place}: {error}", hint=hint) from None


def code_of(error: ClientError) -> str:
    return error.response["Error"]["Code"]


class Region:
    def __init__(self, name: str, ec2: Any, ssm: Any, autoscaling: Any = None) -> None:
        self.name = name
        self.ec2 = ec2
        self.ssm = ssm
        self.autoscaling = autoscaling

    def images(self, owner: str = "self", **filters: str) -> list[Ami]:
        return self.listed("describe_images", "Images", Owners=[owner], Filters=_filters(filters))

    def named(self, name: str) -> Ami | None:
        """Return the AMI with this name, if any.

        Names are unique in a region and, unlike tags, exist from the start.
        """
        return next(iter(self.images(name=name)), None)

    def of_machine(self, machine: str) -> list[Ami]:
        found = self.images(**{f"tag:{MACHINE_TAG}": machine})
        # Someone's copy of our AMI has our tags too, so also check the name.
        return [
            image for image in found if image["Name"] == f"envkiln-{machine}-{tags_of(image).get(INPUTS_TAG, '')[:12]}"
        ]

    def by_id(self, id: str) -> Ami | None:
        try:
            return next(iter(self.ec2.describe_images(ImageIds=[id], IncludeDeprecated=True)["Images"]), None)
        except ClientError as error:
            if code_of(error).startswith("InvalidAMIID"):
                return None
            raise

    def copy(self, name: str, id: str, origin: str, tags: Mapping[str, str], encryption: Mapping[str, Any]) -> str:
        tagging = [{"ResourceType": kind, "Tags": _tags(tags)} for kind in ("image", "snapshot")]
        copy = self.ec2.copy_image(
            Name=name, SourceImageId=id, SourceRegion=origin, TagSpecifications=tagging, **encryption
        )
        return str(copy["ImageId"])

    def wait_for(self, id: str, stop: Event) -> Ami:
        """Wait until the AMI is available, and return it.

        boto3's waiter can't be interrupted, and hides why a copy failed.
        """
        for _ in range(_POLLS):
            # A new id may be unknown for a moment.
            image = self.by_id(id) or {"State": "pending"}
            if image["State"] == "available":
                return image
            if image["State"] != "pending":
                reason = image.get("StateReason", {}).get("Message", "AWS gives no reason")
                raise EnvkilnError(f"{self.name}: {id} is {image['State']}: {reason}", hint="run this again")
            if stop.wait(_POLL_SECONDS):
                raise Stopped
        raise EnvkilnError(f"{self.name}: {id} is still pending after four hours", hint="run this again")

    def tag(self, image: Ami, tags: Mapping[str, str]) -> None:
        if not tags.items() <= tags_of(image).items():
            self.ec2.create_tags(Resources=[*_snapshots(image), image["ImageId"]], Tags=_tags(tags))

    def require_imdsv2(self, image: Ami) -> None:
        if image.get("ImdsSupport") != "v2.0":
            self.ec2.modify_image_attribute(ImageId=image["ImageId"], ImdsSupport={"Value": "v2.0"})

    def share(self, id: str, accounts: Collection[str], *, public: bool) -> list[str]:
        """Share the AMI with exactly these accounts, and return those that lost access.

        Grants to organizations stay.
        """
        wanted = [{"UserId": str(account)} for account in sorted(set(accounts))] + (
            [{"Group": "all"}] if public else []
        )
        granted = [permission for permission in self.permissions(id) if permission.keys() & {"UserId", "Group"}]
        changes = {
            "Remove": [grant for grant in granted if grant not in wanted],
            "Add": [grant for grant in wanted if grant not in granted],
        }
        for change, permissions in changes.items():
            if permissions:
                self.ec2.modify_image_attribute(ImageId=id, LaunchPermission={change: permissions})
        return [grant.get("UserId", "everyone") for grant in changes["Remove"]]

    def parameter(self, name: str) -> str | None:
        try:
            return str(self.ssm.get_parameter(Name=name)["Parameter"]["Value"])
        except self.ssm.exceptions.ParameterNotFound:
            return None

    def point(self, name: str, id: str) -> None:
        if self.parameter(name) != id:
            self.ssm.put_parameter(Name=name, Value=id, Type="String", DataType="aws:ec2:image", Overwrite=True)

    def remove(self, image: Ami) -> None:
        self.ec2.deregister_image(ImageId=image["ImageId"])
        for number, snapshot in enumerate(snapshots := _snapshots(image)):
            try:
                self.ec2.delete_snapshot(SnapshotId=snapshot)
            except (ClientError, BotoCoreError) as error:
                # A snapshot that is in use also belongs to another AMI, so leaving it is not an error.
                if not (isinstance(error, ClientError) and code_of(error).startswith("InvalidSnapshot.")):
                    cause = f"{self.name}: {image['ImageId']} was deleted, but its snapshots were not: {error}"
                    raise EnvkilnError(cause, hint=f"delete {', '.join(snapshots[number:])}") from None

    def leftovers(self, build: str) -> list[str]:
        ours = {f"tag:{BUILD_TAG}": build}
        volumes = self.listed("describe_volumes", "Volumes", Filters=_filters(ours | {"status": "available"}))
        groups = self.listed("describe_security_groups", "SecurityGroups", Filters=_filters(ours))
        keys = self.ec2.describe_key_pairs(Filters=_filters(ours))["KeyPairs"]
        return [
            *(f"instance {instance['InstanceId']}" for instance in self.instances(ours)),
            *(f"volume {volume['VolumeId']}" for volume in volumes),
            *(f"security group {group['GroupId']}" for group in groups),
            *(f"key pair {key['KeyName']}" for key in keys),
        ]

    def instances(self, filters: Mapping[str, str]) -> list[Any]:
        live = [*_filters(filters), {"Name": "instance-state-name", "Values": list(_LIVE)}]
        reservations = self.listed("describe_instances", "Reservations", Filters=live)
        return [instance for reservation in reservations for instance in reservation["Instances"]]

    def permissions(self, id: str) -> list[dict[str, str]]:
        return list(self.ec2.describe_image_attribute(ImageId=id, Attribute="launchPermission")["LaunchPermissions"])

    def listed(self, operation: str, key: str, **arguments: object) -> list[Any]:
        return [item for page in self.ec2.get_paginator(operation).paginate(**arguments) for item in page[key]]


def tags_of(image: Ami) -> dict[str, str]:
    return {tag["Key"]: tag["Value"] for tag in image.get("Tags", ())}


def _snapshots(image: Ami) -> list[str]:
    return [id for mapping in image.get("BlockDeviceMappings", ()) if (id := mapping.get("Ebs", {}).get("SnapshotId"))]


def _tags(tags: Mapping[str, str]) -> list[dict[str, str]]:
    return [{"Key": str(key), "Value": str(value)} for key, value in tags.items()]


def _filters(filters: Mapping[str, str]) -> list[dict[str, Any]]:
    return [{"Name": name, "Values": [str(value)]} for name, value in filters.items()]
