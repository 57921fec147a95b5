"""What moto lacks: encryption, IMDSv2, slow copies, pages, throttling and refusals."""

from datetime import UTC, datetime, timedelta
from threading import Event
from types import SimpleNamespace

import boto3
import pytest
from botocore.stub import ANY, Stubber

from envkiln.base.errors import EnvkilnError, InputError, Stopped
from envkiln.ship.cloud.machine.machine import read_machines
from envkiln.ship.cloud.targets.aws.account import AwsAccount
from envkiln.ship.cloud.targets.aws.region import Region
from envkiln.ship.cloud.targets.aws.uses import uses_in
from support.cloud import answering

AT_ONCE = SimpleNamespace(wait=lambda _: False)
SNAPSHOTS = [{"Ebs": {"SnapshotId": "snap-1"}}, {"VirtualName": "ephemeral0"}, {"Ebs": {"SnapshotId": "snap-2"}}]


@pytest.fixture(scope="module")
def session():
    return boto3.Session("dummy", "dummy")


@pytest.fixture
def stubbed(session):
    ec2 = session.client("ec2", "us-west-2")
    with Stubber(ec2) as stubber:
        yield Region("us-west-2", ec2, None), stubber
        stubber.assert_no_pending_responses()


@pytest.fixture
def account(workspace, monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "dummy")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "dummy")
    text = "machines: {node: {os: debian-12, cells: x, aws: {regions: [us-east-1, af-south-1]}}}"
    (machine,) = read_machines(workspace.write("cloud.yaml", text))
    return AwsAccount(machine, "aws", machine.spec.aws)


def test_a_copy_is_encrypted_and_tagged_from_the_start(stubbed):
    region, stubber = stubbed
    tagging = [{"ResourceType": kind, "Tags": [{"Key": "k", "Value": "v"}]} for kind in ("image", "snapshot")]
    encryption = {"Encrypted": True, "KmsKeyId": "alias/images"}
    asked = {"Name": "name", "SourceImageId": "ami-1", "SourceRegion": "us-east-1", "TagSpecifications": tagging}
    stubber.add_response("copy_image", {"ImageId": "ami-2"}, asked | encryption)
    assert region.copy("name", "ami-1", "us-east-1", {"k": "v"}, encryption) == "ami-2"


def test_imdsv2_is_set_once(stubbed):
    region, stubber = stubbed
    stubber.add_response("modify_image_attribute", {}, {"ImageId": "ami-1", "ImdsSupport": {"Value": "v2.0"}})
    region.require_imdsv2({"ImageId": "ami-1"})
    region.require_imdsv2({"ImageId": "ami-1", "ImdsSupport": "v2.0"})


def test_waiting_outlasts_an_unknown_id_and_tells_why_a_copy_failed(stubbed):
    region, stubber = stubbed
    stubber.add_client_error("describe_images", "InvalidAMIID.NotFound")
    stubber.add_response("describe_images", {"Images": [{"State": "pending"}]})
    stubber.add_response(
        "describe_images", {"Images": [{"State": "failed", "StateReason": {"Message": "no such key"}}]}
    )
    with pytest.raises(EnvkilnError, match="ami-1 is failed: no such key"):
        region.wait_for("ami-1", AT_ONCE)


def test_waiting_can_be_stopped(stubbed):
    region, stubber = stubbed
    stubber.add_response("describe_images", {"Images": [{"State": "pending"}]})
    (stop := Event()).set()
    with pytest.raises(Stopped):
        region.wait_for("ami-1", stop)


def test_uses_are_found_on_every_page_in_fleets_and_by_the_last_launch(stubbed, session):
    region, stubber = stubbed
    images = [
        {"ImageId": "ami-launched", "LastLaunchedTime": f"{datetime.now(UTC) - timedelta(days=2):%Y-%m-%dT%H:%M:%SZ}"},
        {"ImageId": "ami-forgotten", "LastLaunchedTime": "2020-01-01T00:00:00Z"},
        {"ImageId": "ami-protected", "DeregistrationProtection": "enabled-without-cooldown"},
    ]
    stubber.add_response("describe_instances", {"Reservations": [], "NextToken": "more"})
    last = {"Reservations": [{"Instances": [{"InstanceId": "i-1", "ImageId": "ami-running"}]}]}
    stubber.add_response("describe_instances", last, {"Filters": ANY, "NextToken": "more"})
    spots = [
        {"SpotInstanceRequestId": "sir-1", "State": state, "LaunchSpecification": {"ImageId": f"ami-{state}"}}
        for state in ("open", "cancelled")
    ]
    stubber.add_response("describe_spot_instance_requests", {"SpotInstanceRequests": spots})
    config = {"IamFleetRole": "role", "TargetCapacity": 1, "LaunchSpecifications": [{"ImageId": "ami-spot-fleet"}]}
    spot_fleet = {"SpotFleetRequestId": "sfr-1", "SpotFleetRequestState": "active", "SpotFleetRequestConfig": config}
    stubber.add_response("describe_spot_fleet_requests", {"SpotFleetRequestConfigs": [spot_fleet]})
    configs = [{"Overrides": [{"ImageId": "ami-fleet"}]}]
    fleet = {"FleetId": "fleet-1", "FleetState": "active", "LaunchTemplateConfigs": configs}
    stubber.add_response("describe_fleets", {"Fleets": [fleet]})
    stubber.add_response("describe_launch_templates", {"LaunchTemplates": []})
    region.autoscaling = session.client("autoscaling", "us-west-2")
    with Stubber(region.autoscaling) as autoscaling:
        autoscaling.add_response("describe_launch_configurations", {"LaunchConfigurations": []})
        found = {id.removeprefix("ami-") for id in uses_in(region, images)}
    assert found == {"launched", "protected", "running", "open", "spot-fleet", "fleet"}


def test_a_snapshot_of_another_ami_stays_and_one_that_cannot_go_is_named(stubbed):
    region, stubber = stubbed
    stubber.add_response("deregister_image", {})
    stubber.add_client_error("delete_snapshot", "InvalidSnapshot.InUse")
    stubber.add_client_error("delete_snapshot", "UnauthorizedOperation")
    with pytest.raises(EnvkilnError, match=r"hint: delete snap-2$"):
        region.remove({"ImageId": "ami-1", "BlockDeviceMappings": SNAPSHOTS})


def test_refused_keys_and_a_disabled_region_are_bad_input(account):
    with Stubber(account.home.ec2) as stubber:
        stubber.add_client_error("describe_regions", "AuthFailure")
        stubber.add_response("describe_regions", {"Regions": [{"RegionName": "us-east-1"}]})
        with pytest.raises(InputError, match="refuses the credentials"):
            account.require_regions()
        with pytest.raises(InputError, match="has not enabled af-south-1"):
            account.require_regions()


def test_throttling_is_waited_out(account, monkeypatch):
    """The Stubber answers before retries are decided, so this takes a server."""
    throttled = 503, b"<Response><Errors><Error><Code>RequestLimitExceeded</Code></Error></Errors></Response>"
    found = 200, b"<Found><imagesSet><item><imageId>ami-1</imageId></item></imagesSet></Found>"
    answers = iter([throttled, found])
    with answering(lambda _: next(answers)) as address:
        monkeypatch.setenv("AWS_ENDPOINT_URL", address)
        assert account.home.named("name") == {"ImageId": "ami-1"}
