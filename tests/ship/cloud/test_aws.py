"""Pins, copies, sharing and retirement against moto. An AMI with the right name stands for Packer's."""

import json
import threading
from datetime import datetime

import pytest

from envkiln.base.errors import EnvkilnError, InputError
from envkiln.cuda.catalog import Catalog
from envkiln.ship.cloud.targets.aws.region import Region
from support.cloud import add_ami, add_ubuntu, answering

HOME, WEST, EUROPE = "us-east-1", "us-west-2", "eu-west-1"


def configure(site, settings="", regions=(HOME, WEST, EUROPE), more=""):
    aws = f"{{regions: [{', '.join(regions)}], {settings}}}"
    site.write("cloud.yaml", f"machines:\n  node:\n    os: ubuntu-24.04\n    cells: [tiny]\n    aws: {aws}\n{more}")


def build(site, monkeypatch):
    def make(machine_images, build):
        region = getattr(build.target.machine.spec, build.target.cloud).regions[0]
        return build.target.adopt(build, f"{region}:{add_ami(region, build.name)}", None)

    machine_images = site.machine_images()
    monkeypatch.setattr(type(machine_images), "_build", make)
    monkeypatch.setattr(type(machine_images), "_validate", lambda *_: None)
    return [image for image, _ in machine_images.build(machine_images.targets())]


def publish(site):
    machine_images = site.machine_images()
    return {image.region: image.id for image in machine_images.publish(machine_images.targets())}


def retire(site, keep):
    machine_images = site.machine_images()
    plan = machine_images.retirement(machine_images.targets(), keep)
    for target, (image, kept_because) in plan:
        if not kept_because:
            target.remove(image)
    return {image.id: kept_because for _, (image, kept_because) in plan}


def granted(aws, region, id):
    return aws("ec2", region).describe_image_attribute(ImageId=id, Attribute="launchPermission")["LaunchPermissions"]


def test_the_source_is_the_publishers_newest_and_stays_pinned(site, aws, monkeypatch):
    configure(site)
    newest = add_ubuntu(HOME, day=2)
    add_ubuntu(HOME, day=3, owner="999999999999")
    (first,) = build(site, monkeypatch)
    lock = site.path / "environments/locks/cloud.json"
    assert json.loads(lock.read_text())["node/aws"]["source"]["id"] == newest

    newer = add_ubuntu(HOME, day=4)
    assert build(site, monkeypatch) == [first]
    assert site.json("cloud", "lock", "--update")[0]["id"] == newer
    aws("ec2", HOME).deregister_image(ImageId=newer)
    with pytest.raises(EnvkilnError, match=r"(?s)is gone.*cloud lock --update node"):
        build(site, monkeypatch)


def test_images_are_private_until_asked_and_again_after(site, aws, monkeypatch):
    configure(site, "encrypted: false", [HOME, WEST])
    build(site, monkeypatch)
    ids = publish(site)
    assert [granted(aws, *pair) for pair in ids.items()] == [[], []]
    configure(site, "encrypted: false, public: true, share_with: 011122223333", [HOME, WEST])
    assert publish(site) == ids
    assert granted(aws, WEST, ids[WEST]) == [{"UserId": "011122223333"}, {"Group": "all"}]
    configure(site, "encrypted: false", [HOME, WEST])
    assert publish(site) == ids and granted(aws, WEST, ids[WEST]) == []


def test_copies_run_side_by_side_and_are_tied_to_the_locks(site, aws, monkeypatch):
    configure(site, "kms_key: alias/images")
    (built,) = build(site, monkeypatch)
    both, copy, asked = threading.Barrier(2, timeout=60), Region.copy, []

    def meeting(*words):
        both.wait()
        asked.append(words[-1])
        return copy(*words)

    monkeypatch.setattr(Region, "copy", meeting)
    id = publish(site)[WEST]
    assert asked == [{"Encrypted": True, "KmsKeyId": "alias/images"}] * 2
    tags = {tag["Key"]: tag["Value"] for tag in aws("ec2", WEST).describe_images(ImageIds=[id])["Images"][0]["Tags"]}
    assert tags["envkiln:locks"] == built.details["locks"] and tags["envkiln:cells"] == "tiny:py3.12-cpu"


def test_the_next_run_does_only_the_region_that_failed(site, aws, monkeypatch):
    configure(site, "ssm_prefix: /ml")
    build(site, monkeypatch)
    copy, copied, broken = Region.copy, [], {WEST}

    def copying(region, name, *others):
        copied.append(region.name)
        return add_ami(region.name, name, state="failed") if region.name in broken else copy(region, name, *others)

    monkeypatch.setattr(Region, "copy", copying)
    with pytest.raises(EnvkilnError, match=r"us-west-2: ami-\w+ is failed"):
        publish(site)
    assert {image["region"] for image in json.loads(site.release.read_text())["machine_images"]} == {HOME, EUROPE}
    assert not aws("ssm", WEST).describe_parameters()["Parameters"]

    broken.clear()
    copied.clear()
    ids = publish(site)
    assert publish(site) == ids and copied == [WEST]
    assert [image["ImageId"] for image in aws("ec2", WEST).describe_images(Owners=["self"])["Images"]] == [ids[WEST]]
    parameter = aws("ssm", EUROPE).get_parameter(Name="/ml/node")["Parameter"]
    assert (parameter["Value"], parameter["Version"]) == (ids[EUROPE], 1)


@pytest.mark.slow
def test_govcloud_is_built_apart_with_its_own_profile(site, aws, monkeypatch, tmp_path):
    (tmp_path / "keys").write_text("[gov]\naws_access_key_id = gov-dummy\naws_secret_access_key = dummy\n")
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "keys"))
    add_ubuntu("us-gov-west-1", owner="513442679011")
    configure(site, regions=[HOME], more="    govcloud: {profile: gov, regions: [us-gov-west-1, us-gov-east-1]}")
    assert [image.region for image in build(site, monkeypatch)] == [HOME, "us-gov-west-1"]
    assert list(publish(site)) == [HOME, "us-gov-west-1", "us-gov-east-1"]

    signed = []
    with answering(lambda request: signed.append(request.headers["Authorization"]) or (403, b"")) as address:
        site.envkiln("cloud", "list", "--cloud", "govcloud", env={"AWS_ENDPOINT_URL": address}, status=1)
    assert "Credential=gov-dummy/" in signed[0] and "/us-gov-west-1/" in signed[0]


def test_retire_takes_only_our_old_unused_images_with_their_snapshots(site, aws):
    configure(site, "ssm_prefix: /ml", [HOME])
    ec2 = aws("ec2", HOME)

    def ours(day, machine="node", name=None, **fields):
        tags = {"envkiln:machine": machine, "envkiln:inputs": f"{day:012}ffff"}
        name = name or f"envkiln-{machine}-{day:012}"
        return add_ami(HOME, name, creation_date=datetime(2026, 2, day), tags=tags, **fields)

    old, stopped, templated, named, ended, newer, newest = map(ours, range(1, 8))
    failed, pending = ours(8, state="failed"), ours(9, state="pending")
    others = {add_ami(HOME, "envkiln-node-000000000000"), ours(1, "other"), ours(1, name="a copy of somebody's")}
    for image, end in ((stopped, ec2.stop_instances), (ended, ec2.terminate_instances)):
        end(InstanceIds=[ec2.run_instances(ImageId=image, MinCount=1, MaxCount=1)["Instances"][0]["InstanceId"]])
    ec2.create_launch_template(LaunchTemplateName="pool", LaunchTemplateData={"ImageId": templated})
    ec2.create_launch_template_version(LaunchTemplateName="pool", LaunchTemplateData={"ImageId": newest})
    aws("ssm", HOME).put_parameter(Name="/ml/node", Value=named, Type="String")
    snapshots = {
        image["ImageId"]: image["BlockDeviceMappings"][0]["Ebs"]["SnapshotId"]
        for image in ec2.describe_images(Owners=["self"])["Images"]
    }

    dry = site.envkiln("cloud", "retire", "--keep", 2)
    assert dry.stdout.startswith("would delete 3 of ")
    assert dry.stdout.count("would retire") == 3 and "--yes" in dry.stderr
    assert len(ec2.describe_images(Owners=["self"])["Images"]) == len(snapshots)

    assert {id for id, reason in retire(site, 2).items() if not reason} == {old, ended, failed}
    kept = {stopped, templated, named, newer, newest, pending, *others}
    assert {image["ImageId"] for image in ec2.describe_images(Owners=["self"])["Images"]} == kept
    left = {snapshot["SnapshotId"] for snapshot in ec2.describe_snapshots()["Snapshots"]}
    assert left & set(snapshots.values()) == {snapshots[id] for id in kept}


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ("instance_type: im4gn.large", "im4gn.large is an arm64 instance type"),
        ("instance_type: m6i.tiny", "us-east-1 has no instance type m6i.tiny"),
        ("source: ami-0123abcd", "us-east-1 has no amd64 AMI ami-0123abcd"),
        ("profile: nobody", "nobody"),
    ],
)
def test_what_only_the_account_can_tell_starts_nothing(site, aws, monkeypatch, settings, cause):
    monkeypatch.setattr(Catalog, "instance", lambda *_: None)
    configure(site, settings, [HOME])
    machine_images = site.machine_images()
    with pytest.raises(InputError, match=cause) as raised:
        machine_images.build(machine_images.targets())
    assert raised.value.origin.line == 5 and not aws("ec2", HOME).describe_instances()["Reservations"]


def test_no_credentials(site):
    configure(site)
    assert "there are no AWS credentials" in site.envkiln("cloud", "build", status=2).stderr


def test_publish_needs_a_build(site, aws):
    configure(site, regions=[HOME])
    with pytest.raises(InputError, match="pins no source image"):
        publish(site)
    machine_images = site.machine_images()
    machine_images.lock(machine_images.targets())
    with pytest.raises(InputError, match="has not been built"):
        publish(site)


def test_a_dry_run_changes_nothing_here_or_in_the_account(fake_site, aws):
    fake_site.write("cloud.yaml", "machines: {node: {os: ubuntu-24.04, cells: fake, aws: {regions: us-east-1}}}")
    before = fake_site.files()
    (planned,) = fake_site.json("cloud", "build", "--dry-run")
    assert (planned["state"], planned["id"]) == ("would build", None)

    machine_images = fake_site.machine_images()
    failed = add_ami(HOME, planned["name"], state="failed")
    assert [id for _, id in machine_images.dry_run(machine_images.targets())] == [None]
    aws("ec2", HOME).deregister_image(ImageId=failed)
    built = add_ami(HOME, planned["name"])
    assert [id for _, id in machine_images.dry_run(machine_images.targets())] == [built]
    assert not aws("ec2", HOME).describe_images(ImageIds=[built])["Images"][0].get("Tags")
    assert fake_site.files() == before and not aws("ec2", HOME).describe_instances()["Reservations"]


def test_the_catalog_agrees_with_ec2_on_its_instance_types():
    """moto keeps a copy of what DescribeInstanceTypes answers."""
    from moto.ec2.models.instance_types import INSTANCE_TYPES

    catalog, unknown = Catalog(), set()
    for name, facts in INSTANCE_TYPES.items():
        if not (instance := catalog.instance(name)):
            unknown.add(name.partition(".")[0])
            continue
        assert instance.platform.machine.replace("aarch", "arm") in facts["ProcessorInfo"]["SupportedArchitectures"]
        gpus = [gpu["Name"].upper().replace(" SERVER", "") for gpu in facts.get("GpuInfo", {}).get("Gpus", ())]
        assert gpus == ([instance.gpu.name.upper()] if instance.gpu else []), name
    # Other vendors' accelerators, Macs, and the first generation.
    left_out = ("dl", "f", "inf", "trn", "vt", "mac", "c1", "m1", "t1")
    assert [family for family in unknown if not family.startswith(left_out)] == []
