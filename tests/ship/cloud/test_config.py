"""cloud.yaml, and all that is refused before any account is asked."""

import json
import subprocess
import tarfile

import pytest

from envkiln.base.errors import InputError
from envkiln.cuda.catalog import Catalog
from envkiln.project import Project
from envkiln.ship.cloud.machine.contents import PROVISIONING, chosen_cells, driver_warnings
from envkiln.ship.cloud.machine.machine import read_machines
from support.workspace import CHECKOUT

MATRIX = """\
environments:
  train: {python: 3.12, cuda: [none, 12.9, 13.0], platform: [linux/amd64, linux/arm64]}
"""
CLOUD = """\
defaults:
  os: ubuntu-24.04
  cells: ["*-cpu"]
  aws: {regions: us-east-1, tags: {team: ml}}
machines:
  node:
"""


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("aws: {regions: [us-east-1, us-wset-2]}", "unknown region 'us-wset-2'\nhint: did you mean 'us-west-2'?"),
        ("aws: {regions: [us-gov-west-1]}", "us-gov-west-1 is not a region of aws"),
        ("aws: {regions: []}", "there are no regions"),
        ("aws: {instance_type: g5g.xlarge}", "g5g.xlarge is an arm64 instance type, and the machine is linux/amd64"),
        ("aws: {public: true}", "an encrypted AMI can't be public"),
        ("aws: {share_with: 111122223333}", "default key can't be shared"),
        ("aws: {share_with: 1111-2222-3333}", "is not an account's id"),
        ("aws: {regions: [us-east-1, us-west-2], kms_key: 1234abcd}", "in only one region"),
        ("aws: {tags: {owner: '{{ env `HOME` }}'}}", "is not plain text"),
        ("aws: {tags: {'envkiln:machine': other}}", "is not a tag's key"),
        ("google: {project: p, zone: z, instance_type: t2a-standard-4}", "is an arm64 instance type"),
        ("{cells: '*13.0', driver: 575.57.08}", "driver 575.57.08 is too old for train:py3.12-cuda13.0"),
        ("{cells: '*13.0'}", "train:py3.12-cuda13.0 needs an NVIDIA driver"),
        ("cells: [trian]", "no cell matches 'trian'\nhint: did you mean 'train'?"),
        ("cells: []", "it has no cells"),
        ("clouds: qemu", "there are no settings for qemu"),
        ("os: ubuntu-24.10", "did you mean 'ubuntu-24.04'?"),
        ("driver: 5350", "'5350' is not a driver's version"),
        ("driver: {version: 5350.1}", "'5350.1' is not a driver's version"),
        ("registry: 'https://me:secret@example.com/ml'", "contains a password"),
        ("qemu: {source: 'https://me:a/secret@example.com/disk'}", "the password in this address has a /"),
        ("qemu: {source: 'https://me:secret@example.com/{{disk}}'}", "this is not an address"),
        ("repositories: {x: {address: 'https://example.com /', key: 'https://me:a/secret@example.com'}}", "password"),
        ("drivr: 580", "did you mean 'driver'?"),
        ("repositories: {x: {address: 'https://me:secret@example.com /', key: 'https://example.com'}}", "password"),
    ],
)
def test_bad_input_is_named_at_its_line(workspace, line, message):
    workspace.write("matrix.yaml", MATRIX)
    workspace.write("cloud.yaml", f"{CLOUD}    {line}\n")
    with pytest.raises(InputError) as raised:
        machine_images = workspace.project.machine_images()
        machine_images.build(machine_images.targets())
    assert message in str(raised.value) and "secret" not in str(raised.value)
    assert raised.value.origin.file.name == "cloud.yaml" and raised.value.origin.line in (6, 7)


def test_a_cell_that_was_never_built(workspace):
    workspace.write("matrix.yaml", MATRIX)
    workspace.write("cloud.yaml", f"{CLOUD}    cells: '*12.9'\n    driver: 535\n")
    stderr = workspace.envkiln("cloud", "build", status=2).stderr
    assert "build it with `envkiln build train:py3.12-cuda12.9`" in stderr
    assert "warning: node: driver 535 runs train:py3.12-cuda12.9, but compiling its PTX" in stderr


def test_a_cell_that_was_built_from_another_lock(site):
    site.write("cloud.yaml", CLOUD)
    lock = site.project.locks.path(site.project.cell("tiny"))
    lock.write_text(lock.read_text().replace('"six"', '"seven"'))
    machine_images = site.machine_images()
    with pytest.raises(InputError, match="has changed since it was built"):
        machine_images.build(machine_images.targets())


@pytest.mark.parametrize(
    ("settings", "message"),
    [("driver: {version: 580, from: os}", "debian-12 has driver 535"), ("filesystems: lustre", "no lustre client")],
)
def test_what_debian_lacks(site, settings, message):
    site.write("cloud.yaml", f"machines: {{n: {{os: debian-12, cells: tiny, qemu: {{source: x}}, {settings}}}}}")
    machine_images = site.machine_images()
    with pytest.raises(InputError, match=message):
        machine_images.validate(machine_images.targets())


def test_defaults_merge_and_windows_files_read_the_same(workspace):
    text = f"{CLOUD}  other:\n    aws: {{tags: {{cost: 010}}}}\n"
    clean = read_machines(workspace.write("cloud.yaml", text))
    assert clean[1].spec.aws.tags == {"team": "ml", "cost": "010"} and clean[1].spec.aws.regions == ("us-east-1",)
    assert clean[0].spec.aws.tags == {"team": "ml"}
    assert read_machines(workspace.write("cloud.yaml", text.replace("\n", "\r\n").encode("utf-8-sig"))) == clean


@pytest.mark.parametrize(
    "text",
    ["{", "[]", '{"format": 2}', '{"format": 1, "node/aws": 3}', "", b"\xff\0", pytest.param("[" * 99_999, id="deep")],
)
def test_a_damaged_lock(workspace, text):
    workspace.write("cloud.yaml", CLOUD)
    workspace.write("locks/cloud.json", text)
    with pytest.raises(InputError, match=r"cloud\.json:1"):
        workspace.project.machine_images()


def test_a_pin_that_names_no_image(fake_site):
    fake_site.write("cloud.yaml", "machines: {node: {os: debian-12, cells: fake, google: {project: p, zone: z}}}")
    pin = {"wanted": "debian-cloud/debian-12", "source": {"id": "debian-12", "name": "debian-12"}}
    fake_site.write("locks/cloud.json", json.dumps({"format": 1, "node/google": pin}))
    machine_images = fake_site.machine_images()
    with pytest.raises(InputError, match=r"cloud\.json:1:1: the lock is damaged"):
        machine_images.render(machine_images.targets())


def test_a_registry_may_be_written_as_a_url(fake_site):
    fake_site.write("cloud.yaml", CLOUD + "    registry: https://registry.example.com:5000/ml/")
    machine_images = fake_site.machine_images()
    (folder,) = machine_images.render(machine_images.targets()).values()
    with tarfile.open(folder / "envkiln/images/00.tar") as archive:
        (loaded,) = json.load(archive.extractfile("manifest.json"))
    assert loaded["RepoTags"] == ["registry.example.com:5000/ml/fake:py3.12-cpu"]


@pytest.mark.needs("shellcheck")
def test_shellcheck_accepts_the_scripts(request):
    scripts = [*PROVISIONING.rglob("*.sh"), *request.path.parent.rglob("*.sh")]
    done = subprocess.run(["shellcheck", "--external-sources", *scripts], capture_output=True, text=True)
    assert scripts and done.returncode == 0, done.stdout


def test_the_shipped_machines_have_cells_that_their_drivers_run():
    project = Project(CHECKOUT / "environments/matrix.yaml")
    machines = [target.machine for target in project.machine_images().targets()]
    assert machines
    for machine in machines:
        assert not list(driver_warnings(machine, chosen_cells(machine, project.matrix), Catalog()))


def test_zstd_layers_are_refused_for_a_system_whose_docker_cannot_load_them(made_up):
    made_up.extend("compression: zstd")
    made_up.envkiln("build")
    made_up.write("cloud.yaml", CLOUD.replace("ubuntu-24.04", "debian-12") + "    {}\n")
    assert "Docker 20.10 can't load" in made_up.envkiln("cloud", "build", status=2).stderr
