import pytest
import yaml

from envkiln.build.status import inputs_hash
from envkiln.model.release import Release, ReleasedImage, write_release
from envkiln.spec.local_inputs import read_local_inputs
from support.made_up import CELL


def image(cell, digit, cuda=None):
    references = [f"{registry}/train@sha256:{digit * 64}" for registry in ("one.example/ml", "two.example")]
    return ReleasedImage(cell=cell, platform="linux/amd64", cuda=cuda, digest=digit, references=references)


@pytest.fixture
def shipped(workspace):
    images = [
        image("train:py3.12-cpu", "0"),
        image("train:py3.9-cuda11.3", "1", "11.3"),
        image("train:py3.12-cuda13.0", "2", "13.0"),
    ]
    write_release(workspace.path / "build" / "release.json", Release(version="1", images=images))
    return workspace


def test_determined_gets_one_image_for_each_device_by_digest(shipped):
    assert "one default cuda image, and there are 2" in shipped.envkiln("release", "--determined", status=2).stderr
    printed = shipped.envkiln("release", "--determined", "*-cpu", "*cuda13.0", "--registry=two.example/").stdout
    images = {"cpu": f"two.example/train@sha256:{'0' * 64}", "cuda": f"two.example/train@sha256:{'2' * 64}"}
    assert yaml.safe_load(printed) == {"task_container_defaults": {"image": images}}
    assert (
        "two.example" in shipped.envkiln("release", "--determined", "*-cpu", "--registry=no.example", status=2).stderr
    )


def test_the_manifests_of_several_jobs_are_joined(shipped):
    write_release(shipped.path / "job.json", Release(version="2", images=[image("train:py3.12-cpu", "3")]))
    joined = shipped.json("release", "--release=build/release.json", "--release=job.json")
    assert (joined["version"], [image["digest"] for image in joined["images"]]) == ("2", ["3", "2", "1"])


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("    checks: {new: 'true'}  # No part of the image.", []),
        ("    env: {A: b}", [CELL]),
        ("    labels: {a: b}", [CELL]),
        ("    compression: zstd", [CELL]),
        ("    files: {/etc/motd: {text: hello}}", [CELL]),
        ("    apt: [not-locked-yet]", [CELL]),
        ("  added: {python: 3.11}", ["added:py3.11-cpu"]),
    ],
)
def test_changed_since_lists_the_cells_that_would_differ(made_up, line, expected):
    made_up.envkiln("lock")
    project = made_up.project
    inputs = inputs_hash(cell := project.cell(CELL), project.locks.current(cell), read_local_inputs(cell))
    released = ReleasedImage(cell=CELL, platform="linux/amd64", digest="", inputs=inputs)
    write_release(made_up.path / "build" / "release.json", Release(version="1.0", images=[released]))
    made_up.matrix.write_text(f"{made_up.matrix.read_text()}{line}\n")
    assert [cell["cell"] for cell in made_up.json("list", "--changed-since=1.0")] == expected
