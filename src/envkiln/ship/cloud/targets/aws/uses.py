"""Finds the resources in one account and region that run an AMI or may start it."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta

from envkiln.ship.cloud.targets.aws.region import Ami, Region

_RECENTLY = timedelta(days=30)
_BY_PARAMETER = "resolve:ssm:"
_ENDED = ("cancelled", "deleted", "failed", "closed")

Use = tuple[str | None, str]
"""A pair of an AMI's id, or the SSM parameter that contains the id, and a description of what uses the AMI."""


def uses_in(region: Region, images: Sequence[Ami]) -> dict[str, str]:
    """Map the id of each AMI in use to what uses it. Raise if a list can't be read, so nothing is deleted by guess."""
    running = ((instance["ImageId"], f"run by {instance['InstanceId']}") for instance in region.instances({}))
    found = [*_marks(images), *_requests(region), *_launch_configurations(region), *_templates(region), *running]
    named = {image: use for image, use in found if image}
    return {id: use for image, use in named.items() if (id := _resolved(image, region))}


def _marks(images: Sequence[Ami]) -> Iterator[Use]:
    for image in images:
        # A provisioner such as Determined's master may have no instance right now, so count recent launches too.
        launched = image.get("LastLaunchedTime")
        if launched and datetime.now(UTC) - datetime.fromisoformat(launched) < _RECENTLY:
            yield image["ImageId"], f"launched on {launched[:10]}"
        if image.get("DeregistrationProtection", "").startswith("enabled"):
            yield image["ImageId"], "protected from deregistration"


def _templates(region: Region) -> Iterator[Use]:
    for template in region.listed("describe_launch_templates", "LaunchTemplates"):
        id, name = template["LaunchTemplateId"], template["LaunchTemplateName"]
        for one in region.listed("describe_launch_template_versions", "LaunchTemplateVersions", LaunchTemplateId=id):
            yield one["LaunchTemplateData"].get("ImageId"), f"in launch template {name}, version {one['VersionNumber']}"


def _launch_configurations(region: Region) -> Iterator[Use]:
    for page in region.autoscaling.get_paginator("describe_launch_configurations").paginate():
        for one in page["LaunchConfigurations"]:
            yield one["ImageId"], f"in launch configuration {one['LaunchConfigurationName']}"


def _requests(region: Region) -> Iterator[Use]:
    """Yield the AMIs of active EC2 Fleets and Spot requests, which start instances later when there is capacity."""
    for spot in region.listed("describe_spot_instance_requests", "SpotInstanceRequests"):
        if not spot["State"].startswith(_ENDED):
            yield spot.get("LaunchSpecification", {}).get("ImageId"), f"requested by {spot['SpotInstanceRequestId']}"
    for fleet in region.listed("describe_spot_fleet_requests", "SpotFleetRequestConfigs"):
        if not fleet["SpotFleetRequestState"].startswith(_ENDED):
            for launch in fleet["SpotFleetRequestConfig"].get("LaunchSpecifications", ()):
                yield launch.get("ImageId"), f"requested by {fleet['SpotFleetRequestId']}"
    for fleet in region.listed("describe_fleets", "Fleets"):
        if not fleet["FleetState"].startswith(_ENDED):
            for config in fleet.get("LaunchTemplateConfigs", ()):
                for override in config.get("Overrides", ()):
                    yield override.get("ImageId"), f"requested by {fleet['FleetId']}"


def _resolved(image: str, region: Region) -> str | None:
    """Return the AMI id for an id or a `resolve:ssm:` reference. SSM itself handles a version or label suffix."""
    if not image.startswith(_BY_PARAMETER):
        return image
    try:
        return region.parameter(image.removeprefix(_BY_PARAMETER))
    except region.ssm.exceptions.ParameterVersionNotFound:
        return None
