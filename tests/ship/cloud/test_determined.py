"""`cloud determined`, on manifests as the first release wrote them."""

import json

import pytest

CPU, CUDA = "registry.example.com/ml/train:cpu", "registry.example.com/ml/train:cuda"
CPU_DIGEST, CUDA_DIGEST = f"sha256:{'1' * 64}", f"sha256:{'2' * 64}"
HELD = [f"{CPU}@{CPU_DIGEST}", f"{CUDA}@{CUDA_DIGEST}"]


def machine(name, id="ami-1", images=HELD, **details):
    cloud = "aws" if id.startswith("ami-") else "google"
    return {"name": name, "cloud": cloud, "region": "us-east-1", "id": id, "images": images, "details": details}


@pytest.fixture
def determined(workspace):
    def run(machines, *flags, status=0):
        # The index's digest is in the reference, and a platform's manifest is in the registry under its own.
        references = [f"registry.example.com/ml/train@sha256:{'9' * 64}"]
        published = {"cell": "train:cpu", "platform": "linux/amd64", "digest": CPU_DIGEST, "references": references}
        path = workspace.write("r.json", json.dumps({"format": 1, "images": [published], "machine_images": machines}))
        done = workspace.envkiln("cloud", "determined", "--json", "--release", path, *flags, status=status)
        return json.loads(done.stdout or "{}").get("resource_pools"), done.stderr

    return run


def test_pools_are_pinned_and_the_master_takes_their_disks(determined):
    pools, stderr = determined(
        [
            machine("cpu", cpu_image=CPU, disk_gb="50"),
            machine("gpu", "projects/p/global/images/gpu", cuda_image=CUDA, disk_gb="99"),
            machine("bare", images=[f"train:cpu@{CPU_DIGEST}"], cpu_image="train:cpu", disk_gb="300"),
        ]
    )
    assert [pool["task_container_defaults"]["image"] for pool in pools] == [
        {"cpu": HELD[0]},
        {"cpu": HELD[1], "cuda": HELD[1]},
        {"cpu": "train:cpu"},
    ]
    cpu, gpu, bare = (pool["provider"] for pool in pools)
    assert (cpu["root_volume_size"], gpu["boot_disk_size"], bare["root_volume_size"]) == (100, 100, 300)
    unpublished, unpinned = stderr.splitlines()
    assert f"gpu: nodes will ask registry.example.com/ml/train for {CUDA_DIGEST}" in unpublished
    assert "bare: train:cpu is not pinned" in unpinned


def test_tags_need_no_registry(determined):
    (pool,), stderr = determined([machine("gpu", cpu_image=CPU, cuda_image=CUDA)], "--tags")
    assert pool["task_container_defaults"]["image"] == {"cpu": CPU, "cuda": CUDA} and not stderr


def test_a_damaged_entry(determined):
    assert "r.json:1:1: the release manifest is damaged" in determined([machine("cpu", disk_gb="1e2")], status=2)[1]
