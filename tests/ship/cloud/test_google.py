"""Against a small stand-in for Compute Engine, and the GCS emulator. Packer's builder can't be pointed at either."""

import json
import subprocess
import tarfile
from unittest.mock import patch
from urllib.parse import parse_qs, urlsplit

import pytest

from envkiln.base.errors import EnvkilnError, InputError
from envkiln.base.progress import Reporter
from envkiln.ship.cloud.determined import resource_pools
from envkiln.ship.cloud.machine_images import MachineImages
from support.buckets import BUCKET, gcs_server
from support.cloud import answering

IMAGES = "projects/ours/global/images"
DEBIAN = "projects/debian-cloud/global/images"
ZONE = "projects/ours/zones/us-central1-a"
OPERATION = "projects/ours/global/operations/1"


class ComputeEngine:
    """Lists one item to a page, finishes no operation at once, and throttles the first request."""

    def __init__(self):
        self.things = {ZONE: {"name": "us-central1-a"}, f"{ZONE}/machineTypes/n2-standard-4": {"guestCpus": 4}}
        self.policies, self.changes, self.disks = {}, [], []
        self.is_throttling = True
        self.other_zone = {"warning": {"code": "NO_RESULTS_ON_PAGE"}}
        self.add(DEBIAN, name="debian-12-v1", family="debian-12")

    def add(self, collection, **image):
        path, made = f"{collection}/{image['name']}", f"2026-01-{len(self.things):02}T00:00:00.000-08:00"
        usual = {"selfLink": f"https://example.com/v1/{path}", "status": "READY", "labelFingerprint": "f"}
        self.things[path] = usual | {"creationTimestamp": made} | image
        return path

    def within(self, collection):
        return [thing for path, thing in self.things.items() if path.rpartition("/")[0] == collection]

    def answer(self, request):
        if self.is_throttling:
            self.is_throttling = False
            return 429, {}
        url = urlsplit(request.path)
        if request.command == "GET":
            found = self.get(url.path[1:], int(parse_qs(url.query).get("pageToken", [0])[0]))
            return (404, {"error": {"message": "not found"}}) if found is None else (200, found)
        if url.path == f"/{OPERATION}/wait":
            return 200, {"status": "DONE"}
        self.changes.append((request.command, url.path))
        self.change(request.command, url.path[1:], json.loads(request.body or "{}"))
        return 200, {"status": "RUNNING", "selfLink": f"https://example.com/v1/{OPERATION}"}

    def get(self, path, page):
        parent, _, last = path.rpartition("/")
        if parent.endswith("/aggregated"):
            return {"items": {"zones/a": {"disks": self.disks}, "zones/b": self.other_zone}}
        if last in ("images", "zones"):
            items = self.within(path)
            return {"items": items[page : page + 1]} | ({"nextPageToken": str(page + 1)} if items[page + 1 :] else {})
        if parent.endswith("/family"):
            return next((image for image in self.within(parent[:-7])[::-1] if image.get("family") == last), None)
        return self.policies.get(parent, {"etag": "e"}) if last == "getIamPolicy" else self.things.get(path)

    def change(self, method, path, body):
        parent, _, last = path.rpartition("/")
        if method == "DELETE":
            del self.things[path]
        elif last == "setIamPolicy":
            self.policies[parent] = body["policy"]
        elif last == "images":
            self.add(path, **body)
        else:
            self.things[parent if last == "setLabels" else path].update(body)


@pytest.fixture
def gce(monkeypatch, tmp_path):
    # With a token that has not expired, the library asks Google for nothing.
    user = dict.fromkeys(["client_id", "client_secret", "refresh_token", "token"], "dummy")
    (tmp_path / "user.json").write_text(json.dumps(user | {"type": "authorized_user", "expiry": "2999-01-01T00:00:00"}))
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(tmp_path / "user.json"))
    monkeypatch.setenv("GOOGLE_CLOUD_PROJECT", "ours")
    monkeypatch.setattr(MachineImages, "_validate", lambda *_: None)
    engine = ComputeEngine()
    with answering(engine.answer) as address:
        monkeypatch.setenv("CLOUDSDK_API_ENDPOINT_OVERRIDES_COMPUTE", address)
        yield engine


def configure(site, settings):
    site.write("cloud.yaml", f"machines: {{node: {{os: debian-12, cells: tiny, {settings}}}}}")
    return site.machine_images()


def release(machine_images):
    machine_images.build(machine_images.targets())
    return list(machine_images.publish(machine_images.targets()))[-1]


@pytest.fixture
def packer(gce, monkeypatch):
    def make(machine_images, build):
        settings = build.target.builder_settings(build, None)
        assert [*settings["source_image_project_id"], settings["source_image"]] == ["debian-cloud", "debian-12-v1"]
        gce.add(IMAGES, name=settings["image_name"], labels=settings["image_labels"])
        return build.target.adopt(build, settings["image_name"], None)

    monkeypatch.setattr(MachineImages, "_build", make)


def test_family_labels_and_sharing(site, gce, packer):
    section = "google: {{project: ours, zone: us-central1-a, {}}}".format
    image = release(configure(site, section("")))
    assert gce.things[image.id]["family"] == "envkiln-node" and not gce.policies
    assert resource_pools(site.release, Reporter())[0]["provider"]["boot_disk_source_image"] == image.id

    admins = {"role": "roles/compute.admin", "members": ["user:a@example.com"]}
    gce.policies[image.id] = {"etag": "e", "bindings": [admins]}
    shared = section("labels: {team: ml}, share_with: 'group:ml@example.com', public: true")
    assert release(configure(site, shared)) == image and gce.things[image.id]["labels"]["team"] == "ml"
    users = {"role": "roles/compute.imageUser", "members": ["allAuthenticatedUsers", "group:ml@example.com"]}
    assert gce.policies[image.id]["bindings"] == [admins, users]

    gce.changes.clear()
    assert release(site.machine_images()) == image and not gce.changes
    release(configure(site, section("")))
    assert gce.policies[image.id]["bindings"] == [admins]


def test_retire(site, gce, packer):
    stranger = gce.add(IMAGES, name="envkiln-node-000000000000")
    sized = "disk_gb: {}, google: {{project: ours, zone: us-central1-a}}".format
    used, old, newest = (release(configure(site, sized(size))).id for size in (20, 30, 40))
    gce.disks.append({"name": "boot", "sourceImage": f"https://example.com/v1/{used}"})
    actions = {row["id"]: row["action"] for row in site.json("cloud", "retire", "--keep", 1, "--yes")}
    assert actions == {used: "kept", old: "retired", newest: "kept"}
    assert {path for path in gce.things if path.startswith(IMAGES)} == {stranger, used, newest}


def test_retire_keeps_an_image_whose_users_it_cannot_see(fake_site, gce):
    fake_site.write("cloud.yaml", "machines: {node: {os: debian-12, cells: fake, google: {project: ours, zone: z}}}")

    def ours(number):
        labels = {"envkiln-machine": "node", "envkiln-builder": "googlecompute", "envkiln-inputs": f"{number:012}"}
        return gce.add(IMAGES, name=f"envkiln-node-{number:012}", labels=labels)

    shared, private, _ = map(ours, range(3))
    gce.policies[shared] = {"bindings": [{"role": "roles/compute.imageUser", "members": ["group:ml@example.com"]}]}
    words = ["cloud", "retire", "--keep=1", "--yes"]
    with patch.dict(gce.other_zone, warning={"code": "UNREACHABLE"}):
        assert "zones/b" in fake_site.envkiln(*words, status=1).stderr and not gce.changes
    fake_site.envkiln(*words)
    assert (shared in gce.things, private in gce.things) == (True, False)
    fake_site.envkiln(*words, "--allow-shared")
    assert shared not in gce.things


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ("zone: us-centrl1-a", "did you mean 'us-central1-a'"),
        ("zone: us-central1-a, instance_type: n2-huge", "has no instance type n2-huge"),
        ("zone: us-central1-a, source: ours/none", "no amd64 family or image ours/none"),
    ],
)
def test_bad_input_changes_nothing(site, gce, packer, settings, cause):
    with pytest.raises(InputError, match=cause):
        release(configure(site, f"google: {{project: ours, {settings}}}"))
    assert not gce.within(IMAGES)


def test_no_credentials(site):
    configure(site, "google: {project: ours, zone: us-central1-a}")
    assert "no usable credentials for Google Cloud" in site.envkiln("cloud", "build", status=2).stderr


@pytest.mark.slow
@pytest.mark.needs("qemu-img", "qemu-io", "qemu-system-x86_64")
def test_a_qemu_disk_is_uploaded_in_the_form_that_is_imported(site, gce, monkeypatch, tmp_path):
    from google.cloud.storage import Client

    def make(machine_images, build):
        (tmp_path / "output").mkdir()
        subprocess.run(["qemu-img", "create", "-q", "-f", "qcow2", tmp_path / "output/disk.qcow2", "1500M"], check=True)
        subprocess.run(["qemu-io", "-c", "write -P 0x41 1200M 4", tmp_path / "output/disk.qcow2"], check=True)
        return build.target.adopt(build, "VM", tmp_path)

    monkeypatch.setattr(MachineImages, "_build", make)
    source = site.write("source.img", "a disk")
    machine_images = configure(
        site, f"qemu: {{source: source.img, import_to_google: {{project: ours, bucket: 'gs://{BUCKET}/d'}}}}"
    )
    with gcs_server() as variables:
        monkeypatch.setenv("STORAGE_EMULATOR_HOST", variables["STORAGE_EMULATOR_HOST"])
        image = gce.things[release(machine_images).id]
        name = f"d/{image['name']}.tar.gz"
        Client(project=None).bucket(BUCKET).blob(name).download_to_filename(tmp_path / "disk.tar.gz")
        gce.changes.clear()
        release(machine_images)
        assert not gce.changes

        source.write_text("another disk")
        next(site.path.glob("build/cloud/disks/node/*.qcow2")).unlink()
        with pytest.raises(EnvkilnError, match="has changed"):
            release(machine_images)
    assert image["rawDisk"]["source"].endswith(f"/{BUCKET}/{name}") and image["family"] == "envkiln-node-qemu"
    with tarfile.open(tmp_path / "disk.tar.gz", "r:gz") as archive:
        (member,) = archive.getmembers()
        assert (member.name, member.size, member.type) == ("disk.raw", 2 << 30, tarfile.GNUTYPE_SPARSE)
        raw = archive.extractfile(member)
        raw.seek((1200 << 20) - 1)
        assert raw.read(6) == b"\0AAAA\0"
