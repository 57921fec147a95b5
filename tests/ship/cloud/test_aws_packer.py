"""Real Packer against moto, with a stand-in for the instance's SSH server."""

import json
import os
import signal
import tarfile
from datetime import timedelta

import pytest
import yaml

from support.cloud import PUBLIC_ADDRESS, StandInInstance, signed_in_by_sso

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
        {packer}
      {aws}
"""


@pytest.fixture
def instance(tmp_path):
    with StandInInstance(tmp_path / "instance").listening() as listening:
        yield listening


@pytest.fixture
def configure(site, aws, instance):
    def write(disk_gb=50, aws="", packer=""):
        site.write("cloud.yaml", CLOUD.format(port=instance.port, disk_gb=disk_gb, aws=aws, packer=packer))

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
    assert {row["action"] for row in site.json("cloud", "retire", "--keep", 1)} == {"kept"}, "they are shared"
    dry = site.json("cloud", "retire", "--keep", 1, "--allow-shared")
    assert {row["id"] for row in dry if row["action"] == "would retire"} == set(first.values())
    assert len(site.json("cloud", "list")) == 6
    site.envkiln("cloud", "retire", "--keep", 1, "--yes", "--allow-shared")
    assert {row["id"] for row in site.json("cloud", "list")} == second


def test_a_failed_step_is_shown_and_makes_no_image(site, aws, instance, configure):
    instance.failing = "verify"
    instance.printing = {"system": "Reading package lists\n", "filesystems": "envkiln warns: there is no Lustre\n"}
    stderr = site.envkiln("cloud", "build", status=1).stderr
    lines = [line.removeprefix("node on aws: ") for line in stderr.splitlines()]
    assert len(set(lines)) == len(lines) and stderr.count("non-zero exit status") == 1, stderr
    assert "warning: node on aws: there is no Lustre" in stderr and "Reading package lists" not in stderr
    assert stderr.count("envkiln: this, sadly, failed") == 1 and "build/cloud/logs/node-aws.log" in stderr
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
    assert f"the build left instance {left} in us-east-1" in stderr
    assert "key pair packer_" in stderr and "security group sg-" in stderr


@pytest.mark.parametrize(
    ("packer", "ranges"),
    [
        ("", {f"{PUBLIC_ADDRESS}/32"}),
        ("ssh_interface: private_ip", {"10.0.0.0/8", "100.64.0.0/10", "172.16.0.0/12", "192.168.0.0/16"}),
        ("temporary_security_group_source_cidrs: [198.51.100.0/24]", {"198.51.100.0/24"}),
    ],
)
def test_ssh_is_not_open_to_every_address(site, aws, instance, configure, packer, ranges):
    configure(packer=packer)
    instance.hanging = "system"
    process = site.start("cloud", "build")
    try:
        assert instance.is_hanging.wait(300)
        groups = aws("ec2", REGIONS[0]).describe_security_groups()["SecurityGroups"]
    finally:
        process.terminate()
        process.communicate()
    (rules,) = [group["IpPermissions"] for group in groups if group["GroupName"].startswith("packer_")]
    assert {source["CidrIp"] for rule in rules for source in rule["IpRanges"]} == ranges


def test_packer_builds_with_an_sso_profile_and_no_key_is_written_down(site, configure, tmp_path, monkeypatch):
    configure(aws="profile: work")
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    with signed_in_by_sso(tmp_path / "home", monkeypatch):
        done = site.envkiln("-v", "cloud", "build")
        site.envkiln("cloud", "render")
    assert done.stdout.split()[-1] == "built"
    written = [done.stdout.encode(), done.stderr.encode(), *site.files().values()]
    assert not [text for text in written if b"role-secret" in text or b"role-token" in text]


def test_packer_gets_new_keys_when_its_own_expire(site, configure, tmp_path, monkeypatch):
    """Keys are in the environment too, which Packer by itself would prefer to the profile."""
    from moto.core.responses import BaseResponse

    signers, setup = [], BaseResponse.setup_class

    def noting(response, request, *others, **options):
        if "packer-plugin-amazon" in request.headers.get("User-Agent", ""):
            signers.append(request.headers["Authorization"].partition("Credential=")[2].partition("/")[0])
        return setup(response, request, *others, **options)

    monkeypatch.setattr(BaseResponse, "setup_class", noting)
    monkeypatch.setattr("envkiln.ship.cloud.targets.aws.credentials.LOAN", timedelta(0))
    monkeypatch.setattr("botocore.tokens.SSOTokenProvider._SSO_TOKEN_CACHE_DIR", str(tmp_path / "home/.aws/sso/cache"))
    configure(aws="profile: work")
    with signed_in_by_sso(tmp_path / "home", monkeypatch, lifetime=timedelta(minutes=5)) as issued:
        machine_images = site.machine_images()
        machine_images.build(machine_images.targets())
    assert signers[0] != signers[-1] and set(signers) <= set(issued)


def test_the_next_build_removes_the_folder_of_a_killed_one(site, aws, instance, configure):
    instance.hanging = "docker"
    process = site.start("cloud", "build")
    assert instance.is_hanging.wait(300)
    with open(f"/proc/{process.pid}/task/{process.pid}/children") as children:
        packer = int(children.read())
    process.kill()
    os.killpg(packer, signal.SIGKILL)
    process.communicate()
    assert list(site.path.glob("build/cloud/.build-*"))
    (left,) = live_instances(aws("ec2", REGIONS[0]))

    instance.hanging = None
    assert f"the build left instance {left}" in site.envkiln("cloud", "build").stderr
    assert not list(site.path.glob("build/cloud/.build-*"))
