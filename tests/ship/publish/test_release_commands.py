import pytest
import yaml

from envkiln.build.status import inputs_hash
from envkiln.image.layout import Layout
from envkiln.model.release import Release, ReleasedExport, ReleasedImage, read_release, write_release
from envkiln.spec.local_inputs import read_local_inputs
from support.images import blob_of, image_of, tar_of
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


def test_exports_of_another_digest_and_cells_that_are_gone_are_marked(workspace):
    def export(cell, digest, location):
        made_from = {"cell": cell, "platform": "linux/amd64", "digest": digest}
        return ReleasedExport(**made_from, format="sif", location=location, sha256="", size=1)

    published, unpublished = "train:py3.12-cpu", "train:py3.11-cpu"
    workspace.write("matrix.yaml", "environments: {train: {python: [3.11, 3.12]}}")
    built = image_of([blob_of(workspace.path, tar_of(("word", b"new")))], architecture="amd64")
    for cell in (published, unpublished):
        Layout(workspace.layout).put(cell, built)
    exports = {
        export(published, "1", "same"): "",
        export(published, "0", "earlier"): "older digest (0)",
        export(published, built.digest, "later"): f"not published yet ({built.digest[:19]})",
        export(unpublished, built.digest, "built"): "",
        export(unpublished, "0", "rebuilt"): "older digest (0)",
        export("gone:py3.12-cpu", "2", "left"): "no longer in the matrix",
    }
    release = Release(images=[image(published, "1"), image("gone:py3.12-cpu", "2")], exports=list(exports))
    write_release(path := workspace.path / "build/release.json", release)

    done = workspace.envkiln("release")
    rows = [line.split(maxsplit=5)[4:] for line in done.stdout.splitlines()[-len(exports) :]]
    assert {location: "".join(mark) for location, *mark in rows} == {
        entry.location: mark for entry, mark in exports.items()
    }
    [warning] = done.stderr.splitlines()
    assert "gone:py3.12-cpu" in warning
    pruned = workspace.envkiln(*warning.split("`")[1].split()[1:], "--json")
    assert "earlier: older digest" in pruned.stderr and "gone" not in pruned.stdout
    assert read_release(path) == Release(images=release.images[:1], exports=release.exports[:-1])


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("    # No part of the image.", []),
        ("    checks: {new: 'true'}", [CELL]),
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
    lock = project.locks.current(cell := project.cell(CELL))
    inputs = inputs_hash(cell, lock, read_local_inputs(cell, lock))
    released = ReleasedImage(cell=CELL, platform="linux/amd64", digest="", inputs=inputs)
    write_release(made_up.path / "build" / "release.json", Release(version="1.0", images=[released]))
    made_up.matrix.write_text(f"{made_up.matrix.read_text()}{line}\n")
    assert [cell["cell"] for cell in made_up.json("list", "--changed-since=1.0")] == expected
