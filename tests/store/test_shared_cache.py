"""Machines that share layers. A new machine is an empty cache, and offline so that it can make nothing."""

import shutil

import pytest

from benchmark.daemons import free_address
from envkiln.store.buckets import open_bucket
from envkiln.store.cache import Cache
from support.buckets import BUCKET, gcs_server, s3_server
from support.workspace import Workspace


@pytest.fixture(scope="module")
def services():
    with s3_server() as s3, gcs_server() as gcs, pytest.MonkeyPatch.context() as patch:
        for name, value in (s3 | gcs).items():
            patch.setenv(name, value)
        yield


@pytest.fixture
def first(made_up, tmp_path):
    made_up.env["ENVKILN_SHARED_CACHE"] = str(tmp_path / "shared")
    return made_up


def new_machine(like, folder):
    machine = Workspace(like.copy_to(folder).path, folder / "cache", like.env | {"ENVKILN_OFFLINE": "1"})
    # A base image never goes into a shared cache, so the machine has that already.
    for blob in like.path.glob("base/blobs/sha256/*"):
        (downloads := Cache(machine.cache).own / "downloads").mkdir(exist_ok=True)
        shutil.copy(blob, downloads)
    return machine


def own_layers(built):
    """Those of the base image are not shared."""
    return [layer for layer in built["layers"] if not layer["holds"].startswith("base layer")]


def test_a_new_machine_needs_no_package_of_a_real_image(like_tiny, tmp_path):
    like_tiny.env["ENVKILN_SHARED_CACHE"] = str(tmp_path / "shared")
    (built,) = like_tiny.json("build")
    assert new_machine(like_tiny, tmp_path / "second").json("build")[0]["digest"] == built["digest"]


@pytest.mark.parametrize("scheme", ["folder", "s3", "gs"])
def test_a_new_machine_makes_nothing_that_another_made(first, services, tmp_path, scheme):
    if scheme != "folder":
        first.env["ENVKILN_SHARED_CACHE"] = f"{scheme}://{BUCKET}/layers"
    (built,) = first.json("build")
    (again,) = new_machine(first, tmp_path / "second").json("build")
    assert again["digest"] == built["digest"]
    assert all(layer["reused"] for layer in again["layers"])


@pytest.mark.parametrize("damage", ["blob", "lost blob", "record", "swapped record"])
def test_a_damaged_entry_is_made_again_and_mended(first, tmp_path, damage):
    (built,) = first.json("build")
    shared, top = open_bucket(first.env["ENVKILN_SHARED_CACHE"]).path, built["layers"][-1]["digest"]
    records = {top in path.read_text(): path for path in shared.glob("layers/*")}
    if "blob" in damage:
        (shared / "blobs" / top.replace(":", "/")).unlink()
    if damage == "blob":
        (shared / "blobs" / top.replace(":", "/")).write_bytes(b"other")
    elif damage == "record":
        records[True].write_text(records[True].read_text().replace('"diff_id": "sha256:', '"diff_id": "sha256:0'))
    elif damage == "swapped record":
        shutil.copyfile(records[False], records[True])
    second = new_machine(first, tmp_path / "second")
    done = second.envkiln("build")
    assert ("in the shared cache" in done.stderr) == (damage != "lost blob") and built["digest"] in done.stdout
    assert all(layer["reused"] for layer in new_machine(first, tmp_path / "third").json("build")[0]["layers"])


def test_a_read_only_one_is_not_written(first, tmp_path):
    assert (
        "give --shared-cache"
        in first.envkiln("build", "--shared-cache-read-only", env={"ENVKILN_SHARED_CACHE": ""}, status=2).stderr
    )
    (tmp_path / "shared").mkdir()
    first.envkiln("build", "--shared-cache-read-only")
    assert not any((tmp_path / "shared").iterdir())


def test_what_was_removed_is_put_back(first, tmp_path):
    first.envkiln("build")
    shutil.rmtree(tmp_path / "shared/blobs")
    (built,) = first.json("build")
    assert len(list(tmp_path.glob("shared/blobs/sha256/*"))) >= len(own_layers(built))


def test_one_that_is_down_costs_a_warning_and_is_filled_later(first, services):
    first.write("unique", str(first.path))
    first.extend("files: {/unique: unique}")
    first.env["ENVKILN_SHARED_CACHE"] = address = f"s3://{BUCKET}/later"
    down = {"AWS_ENDPOINT_URL_S3": f"http://{free_address()}", "AWS_MAX_ATTEMPTS": "1"}
    assert first.envkiln("build", env=down).stderr.count("continuing without the shared cache") == 1
    (built,) = first.json("build")
    assert all(open_bucket(address).exists(f"blobs/{layer['digest'].replace(':', '/')}") for layer in own_layers(built))


def test_one_that_takes_no_writes_costs_a_warning(first, tmp_path):
    (tmp_path / "shared").mkdir()
    (tmp_path / "shared/blobs").write_text("a file, where a folder must be")
    assert first.envkiln("build").stderr.count("no longer writing to the shared cache") == 1


def test_a_step_with_the_network_is_not_shared(first, with_shell, tmp_path):
    first.extend("run: [{script: echo $RANDOM >/stamp, network: true}]")
    digests = {layer["holds"]: layer["digest"] for layer in own_layers(first.json("build")[0])}
    is_shared = {
        label: (tmp_path / "shared/blobs" / digest.replace(":", "/")).exists() for label, digest in digests.items()
    }
    assert [label for label, shared in is_shared.items() if not shared] == ["run step 1", "spec and lock"]
    assert "uses the network" in first.envkiln("build", "--offline", status=2).stderr


def test_a_new_machine_publishes_from_the_shared_cache(first, registry, crane, tmp_path):
    first.env |= registry.env | {"ENVKILN_CRANE": str(crane)}
    (built,) = first.json("build")
    new_machine(first, tmp_path / "second").envkiln("publish", "--to", f"{registry.address}/team")
    assert "PASS" in registry.crane("validate", "--remote", f"{registry.address}/team/fake@{built['digest']}")
