"""What `cloud retire` and `cloud render` must leave alone."""

import fcntl
import json
import struct
from datetime import datetime

import pytest

from support.cloud import add_ami

HOME, WEST = "us-east-1", "us-west-2"
ON_AWS = f"machines: {{node: {{os: ubuntu-24.04, cells: fake, aws: {{regions: [{HOME}, {WEST}]}}}}}}"


def kept_for(site, *flags):
    return {row["id"]: row["reason"] for row in site.json("cloud", "retire", "--keep=1", "--yes", *flags)}


@pytest.mark.slow
def test_an_ami_stays_for_each_user_that_is_not_one_of_the_accounts_instances(fake_site, aws):
    fake_site.write("cloud.yaml", ON_AWS)

    def ours(day, region=HOME, **fields):
        tags = {"envkiln:machine": "node", "envkiln:inputs": f"{day:012}"}
        return add_ami(region, f"envkiln-node-{day:012}", creation_date=datetime(2026, 2, day), tags=tags, **fields)

    unused, shared, by_parameter, configured, source, copied, newest = map(ours, range(1, 8))
    ours(6, WEST, state="pending")
    ec2 = aws("ec2", HOME)
    ec2.modify_image_attribute(ImageId=shared, LaunchPermission={"Add": [{"UserId": "111122223333"}]})
    for value in (by_parameter, newest):
        aws("ssm", HOME).put_parameter(Name="/team/ami", Value=value, Type="String", Overwrite=True)
    ec2.create_launch_template(LaunchTemplateName="pool", LaunchTemplateData={"ImageId": "resolve:ssm:/team/ami:1"})
    aws("autoscaling", HOME).create_launch_configuration(
        LaunchConfigurationName="old", ImageId=configured, InstanceType="t3.small"
    )
    pin = {"wanted": source, "source": {"id": source, "name": "node"}}
    fake_site.write("locks/cloud.json", json.dumps({"format": 1, "derived/aws": pin}))

    assert [id for id, reason in kept_for(fake_site).items() if not reason] == [unused]
    left = {image["ImageId"] for image in ec2.describe_images(Owners=["self"])["Images"]}
    assert left == {shared, by_parameter, configured, source, copied, newest}
    assert [id for id, reason in kept_for(fake_site, "--allow-shared").items() if not reason] == [shared]


def test_a_disk_stays_while_a_virtual_machine_or_an_overlay_needs_it(fake_site):
    fake_site.write("cloud.yaml", "machines: {node: {os: debian-12, cells: fake, qemu: {source: disk}}}")
    (folder := fake_site.path / "build/cloud/disks/node").mkdir(parents=True)
    # Of disks with one date, that with the first name counts as the newest.
    disks = [folder / f"envkiln-node-{number:012}.qcow2" for number in range(4)]
    for disk in reversed(disks):
        disk.write_bytes(b"QFI\xfb")
    _, running, backing, unused = disks
    name = backing.name.encode()
    (folder / "mine.qcow2").write_bytes(struct.pack(">4sIQI", b"QFI\xfb", 3, 20, len(name)) + name)
    with running.open("rb") as file:
        # QEMU takes shared locks on single bytes, from 100 on.
        fcntl.lockf(file, fcntl.LOCK_SH, 1, 100)
        kept_for(fake_site)
    assert [disk for disk in disks if not disk.exists()] == [unused]


def test_a_second_render_keeps_the_users_files_and_refuses_to_lose_an_edit(fake_site):
    fake_site.write("cloud.yaml", ON_AWS)
    folder = fake_site.path / fake_site.json("cloud", "render")[0]["folder"]
    (folder / "output").mkdir()
    (built := folder / "output/disk.qcow2").write_text("an hour's work")
    fake_site.write("cloud.yaml", ON_AWS.replace("cells:", "disk_gb: 77, cells:"))
    fake_site.envkiln("cloud", "render")
    template = folder / "image.pkr.json"
    assert built.exists() and '"volume_size": 77' in template.read_text()

    template.write_text("edited")
    assert "image.pkr.json is in the way" in fake_site.envkiln("cloud", "render", status=2).stderr
    assert template.read_text() == "edited"
    template.unlink()
    fake_site.envkiln("cloud", "render")
    (folder / ".rendered").unlink()
    fake_site.write("cloud.yaml", ON_AWS)
    fake_site.envkiln("cloud", "render")
    assert built.exists() and '"volume_size": 77' not in template.read_text()
