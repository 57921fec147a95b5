import io
import json
import random
import tarfile

import pytest

from envkiln.image.registry import referrers_tag
from support.made_up import CELL
from support.runners import downloaded_by, empty_runner
from support.soci import LazyLayer

V1 = "application/vnd.amazon.soci.index.v1+json"
LAYER_OF = "com.amazon.soci.image-layer-digest"
TAG = CELL.partition(":")[2]


@pytest.fixture
def project(made_up, repository, registry):
    """Built, with one layer that is large enough to be indexed."""
    repository.conda("big", files={"share/big": random.Random(1).randbytes(2_500_000)})
    made_up.write("main.py", "print(1)\n")
    made_up.extend("conda: [big]\nfiles: {/main.py: main.py}")
    made_up.env |= registry.env | {"ENVKILN_CRANE": str(registry.crane_path)}
    made_up.envkiln("build")
    return made_up


def fleet(project, *runtimes):
    nodes = {f"n{number}": {"cpu": "amd64", "runtime": runtime} for number, runtime in enumerate(runtimes)}
    project.write("fleet.yaml", json.dumps({"nodes": nodes}))


def publish(project, registry, *flags):
    return project.json("publish", "--to", f"{registry.address}/ml", *flags)[-1]


def manifest(registry, reference, repository="ml/fake"):
    return registry.get(f"{repository}/manifests/{reference}").json()


def attached_indexes(registry, digest, repository="ml/fake"):
    listed = manifest(registry, referrers_tag(digest), repository)["manifests"]
    return [one["digest"] for one in listed if one["artifactType"] == V1]


def lazy_layers(registry, index, repository="ml/fake"):
    """Each layer that the index covers, as SOCI reads it and as tar does."""
    for ztoc in manifest(registry, index, repository)["layers"]:
        table, layer = (
            registry.get(f"{repository}/blobs/{one}").content for one in (ztoc["digest"], ztoc["annotations"][LAYER_OF])
        )
        with tarfile.open(fileobj=io.BytesIO(layer)) as archive:
            yield LazyLayer(table, layer), {one.name: archive.extractfile(one).read() for one in archive if one.isreg()}


def test_v1_is_attached_to_the_image_that_build_printed_and_an_empty_runner_reads_no_layer_for_it(project, registry):
    published = publish(project, registry, "--lazy")
    assert (published["digest"], published["lazy"]) == (project.json("build")[0]["digest"], "v1")
    (index,) = attached_indexes(registry, published["digest"])
    ((lazy, files),) = lazy_layers(registry, index)
    assert "opt/conda/share/big" in files and {name: lazy.read(name) for name in files} == files

    project.write("main.py", "print(2)\n")
    edited = publish(runner := empty_runner(project), registry, "--lazy=v1")
    (ztoc,) = manifest(registry, attached_indexes(registry, edited["digest"])[0])["layers"]
    assert [ztoc] == manifest(registry, index)["layers"]
    assert downloaded_by(runner).isdisjoint([ztoc["digest"], ztoc["annotations"][LAYER_OF]])
    assert publish(empty_runner(project), registry, "--lazy=v1")["sent"] == []


@pytest.mark.parametrize(
    ("runtime", "flags", "version", "said"),
    [
        ("soci 0.9", [], "v1", "starts lazily, with"),
        ("soci 0.9", ["--lazy=none"], None, "starts lazily, with"),
        ("soci 0.10", [], None, "only after `publish --lazy v2`"),
        ("containerd", [], None, "pulls an image before"),
    ],
)
def test_v1_is_the_default_for_a_fleet_that_reads_it_and_check_says_so(
    project, registry, runtime, flags, version, said
):
    fleet(project, runtime)
    published = publish(project, registry, *flags)
    assert (published["lazy"], len(attached_indexes(registry, published["digest"]))) == (version, bool(version))
    assert said in project.envkiln("check", "-v").stdout


def test_zstd_layers_are_refused_with_the_line_to_change_and_check_says_that_they_are_pulled(project, registry):
    to = ("publish", "--to", f"{registry.address}/ml")
    fleet(project, "containerd 2.1")
    project.envkiln("lock")
    assert "`runtime: soci VERSION`" in project.envkiln(*to, "--lazy", status=2).stderr
    fleet(project, "soci 0.9")
    project.extend("compression: zstd")
    project.envkiln("lock")
    line = len(project.matrix.read_text().splitlines())
    assert f"matrix.yaml:{line}:18: {CELL} has zstd layers" in project.envkiln(*to, "--lazy=v2", status=2).stderr
    assert registry.writes() == []
    assert publish(project, registry)["lazy"] is None
    (verdict,) = project.json("check")
    assert verdict["lazy"] is None and "won't start lazily" in verdict["reason"]


def test_the_refusal_of_a_cell_that_extends_another_names_that_one_before_any_work(project, registry):
    fleet(project, "containerd 2.1")
    project.matrix.write_text(project.matrix.read_text() + "  child: {extends: fake}\n")
    project.envkiln("lock")
    for command in ("publish", "ci"):
        said = project.envkiln(command, "child", "--lazy=v1", f"--to={registry.address}/ml", status=2).stderr
        assert f"{CELL} has zstd layers" in said
    assert registry.writes() == []
    project.edit("    python:", "    compression: gzip\n    python:")
    project.envkiln("lock")
    assert publish(project, registry, "child", "--lazy=v1")["lazy"] == "v1"


def test_retire_keeps_a_release_whose_image_a_later_v2_index_holds(project, registry):
    publish(project, registry, "--version=1")
    publish(project, registry, "--version=2", "--lazy=v2")
    (project.path / "build/release.json").unlink()
    assert "part of 2" in project.envkiln("release", "retire", f"--registry={registry.address}/ml", "--keep=1").stdout


def test_v2_ties_a_copy_of_the_manifest_to_its_index_and_the_release_has_both(project, registry):
    built, published = project.json("build")[0]["digest"], publish(project, registry, "--lazy=v2", "--version=1")
    assert registry.digest("ml/fake", TAG) == published["digest"] != built
    copy, index, original = manifest(registry, TAG)["manifests"]
    tie = {"com.amazon.soci.index-digest": index["digest"]}
    assert manifest(registry, copy["digest"]) == manifest(registry, built) | {"annotations": tie}
    assert (original["digest"], index["annotations"]["com.amazon.soci.image-manifest-digest"]) == (
        built,
        copy["digest"],
    )
    ((lazy, files),) = lazy_layers(registry, index["digest"])
    assert {name: lazy.read(name) for name in files} == files
    (entry,) = json.loads((project.path / "build/release.json").read_text())["images"]
    assert (entry["digest"], entry["references"], entry["lazy"]) == (built, [published["reference"]], "v2")
    assert publish(empty_runner(project), registry, "--lazy=v2", "--version=1")["sent"] == []
    project.envkiln("build", "--verify=1")

    project.write("matrix.yaml", f"environments:\n  child: {{extends: '{registry.address}/ml/fake:{TAG}'}}\n")
    (child,) = project.json("build")
    assert child["layers"][0]["digest"] == manifest(registry, built)["layers"][0]["digest"]


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_retire_removes_the_indexes_of_an_old_release_and_no_others(project, registry, version):
    def manifests_of(published):
        if version == "v1":
            return [published["digest"], *attached_indexes(registry, published["digest"])]
        return [published["digest"], *(one["digest"] for one in manifest(registry, published["digest"])["manifests"])]

    if version == "v1":
        # The index comes later than the image here, and must still get on record.
        publish(project, registry, "--version=1")
    old = manifests_of(publish(project, registry, f"--lazy={version}", "--version=1"))
    project.write("main.py", "print(2)\n")
    new = manifests_of(publish(project, registry, f"--lazy={version}", "--version=2"))
    project.envkiln("release", "retire", f"--registry={registry.address}/ml", "--keep=1", "--yes")
    assert len(old) > 1
    assert {digest for digest in (*old, *new) if registry.get(f"ml/fake/manifests/{digest}").ok} == set(new)


def test_the_index_follows_what_the_test_of_a_real_image_read(like_tiny, registry):
    like_tiny.env |= registry.env
    like_tiny.envkiln("build")
    like_tiny.envkiln("test")
    project = like_tiny.project
    reads = project._results.reads_of(project.images.current(project.cells()[0]))
    assert any("/six.cpython-312" in path for path in reads) and not any("tkinter" in path for path in reads)
    touched = sum(end - start for start, end in reads["/opt/conda/bin/python3.12"])
    assert 1_000_000 < touched < int(like_tiny.shell("tiny", "stat -c %s /opt/conda/bin/python3.12")) / 2
    said = like_tiny.envkiln("publish", "--to", f"{registry.address}/ml", "--lazy", "--dry-run", "-v").stderr
    assert "for SOCI" in said and "run `envkiln test` first" not in said
