"""Real Packer against moto, with a stand-in for the instance's SSH server."""

import json
import os
import signal
import tarfile

import pytest
import yaml

from support.cloud import StandInInstance

pytestmark = pytest.mark.slow

REGIONS = ["us-east-1", "us-west-2", "eu-west-1"]
CLOUD = """\
machines:
  node:
    os: ubuntu-24.04
    cells: [tiny]
    disk_gb: {disk_gb}
    aws:
      regions: [us-east-1, us-west-2, eu-west-1]
      encrypted: false
      share_with: [111122223333]
      ssm_prefix: /envkiln
      tags: {{team: "${{upper(1)}}, %{{ and $HOME"}}
      packer:
        ssh_host: 127.0.0.1
        ssh_port: {port}
        skip_metadata_api_check: true
        aws_polling: {{delay_seconds: 1}}
"""


@pytest.fixture
def instance(tmp_path):
    with StandInInstance(tmp_path / "instance").listening() as listening:
        yield listening


@pytest.fixture
def configure(site, aws, instance):
    def write(disk_gb=50):
        site.write("cloud.yaml", CLOUD.format(port=instance.port, disk_gb=disk_gb))

    write()
    return write


def live_instances(ec2):
    found = [instance for group in ec2.describe_instances()["Reservations"] for instance in group["Instances"]]
    return [instance["InstanceId"] for instance in found if instance["State"]["Name"] != "terminated"]


def test_build_copy_share_list_and_retire(site, aws, instance, configure):
    (built,) = site.json("cloud", "build")
    assert built["state"] == "built"
    assert instance.steps == ["system", "filesystems", "monitoring", "docker", "reboot", "verify", "seal"]
    with tarfile.open(instance.root / "var/tmp/envkiln/images/00.tar") as archive:
        assert json.load(archive.extractfile("manifest.json"))[0]["RepoTags"] == ["tiny:py3.12-cpu"]
    assert not live_instances(aws("ec2", REGIONS[0]))

    first = {row["place"]: row["id"] for row in site.json("cloud", "publish")}
    assert list(first) == REGIONS and first[REGIONS[0]] == built["id"]
    for region, id in first.items():
        ec2 = aws("ec2", region)
        (image,) = ec2.describe_images(ImageIds=[id])["Images"]
        assert {"Key": "team", "Value": "${upper(1)}, %{ and $HOME"} in image["Tags"] and not image["Public"]
        granted = ec2.describe_image_attribute(ImageId=id, Attribute="launchPermission")["LaunchPermissions"]
        assert granted == [{"UserId": "111122223333"}]
        assert aws("ssm", region).get_parameter(Name="/envkiln/node")["Parameter"]["Value"] == id
    pools = yaml.safe_load(site.envkiln("cloud", "determined").stdout)["resource_pools"]
    assert {pool["provider"]["region"]: pool["provider"]["image_id"] for pool in pools} == first

    instance.steps.clear()
    assert site.json("cloud", "build", "--frozen") == [built | {"state": "reused"}] and not instance.steps
    assert {row["place"]: row["id"] for row in site.json("cloud", "publish")} == first

    configure(disk_gb=60)
    site.envkiln("cloud", "build")
    second = {row["id"] for row in site.json("cloud", "publish")}
    assert {row["id"] for row in site.json("cloud", "list")} == second | set(first.values())
    dry = site.json("cloud", "retire", "--keep", 1)
    assert {row["id"] for row in dry if row["action"] == "would retire"} == set(first.values())
    assert len(site.json("cloud", "list")) == 6
    site.envkiln("cloud", "retire", "--keep", 1, "--yes")
    assert {row["id"] for row in site.json("cloud", "list")} == second


def test_a_failed_step_is_shown_and_makes_no_image(site, aws, instance, configure):
    instance.failing = "verify"
    stderr = site.envkiln("cloud", "build", status=1).stderr
    assert "envkiln: this, sadly, failed" in stderr and "build/cloud/logs/node-aws.log" in stderr
    assert "dummy-secret" not in stderr and "left behind" not in stderr
    assert site.json("cloud", "list") == [] and not live_instances(aws("ec2", REGIONS[0]))


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_lets_packer_clean_up(site, aws, instance, configure, ending):
    instance.hanging = "docker"
    process = site.start("cloud", "build", preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    assert instance.is_hanging.wait(300)
    ec2 = aws("ec2", REGIONS[0])
    assert live_instances(ec2)
    process.send_signal(ending)
    stderr = process.communicate()[1]
    assert process.returncode == 130 and "left behind" not in stderr
    assert not live_instances(ec2) and not ec2.describe_key_pairs()["KeyPairs"]


def test_what_an_abandoned_clean_up_leaves_is_named(site, aws, instance, configure):
    instance.hanging = "docker"
    process = site.start("cloud", "build")
    assert instance.is_hanging.wait(300)
    (left,) = live_instances(aws("ec2", REGIONS[0]))
    # Stopped, Packer can't finish cleaning up before the second signal comes.
    with open(f"/proc/{process.pid}/task/{process.pid}/children") as children:
        os.killpg(int(children.read()), signal.SIGSTOP)
    process.terminate()
    assert any("Packer is cleaning up" in line for line in process.stderr)
    process.terminate()
    stderr = process.communicate()[1]
    assert f"left behind, for you to remove: instance {left} in us-east-1" in stderr
    assert "key pair packer_" in stderr and "security group sg-" in stderr
