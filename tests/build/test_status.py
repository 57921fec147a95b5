"""Every command gives the same answer to whether an image is current."""

import os
import shutil
import time

import pytest

from support.made_up import CELL


@pytest.fixture
def built(made_up, repository):
    repository.conda("cuda-cudart", "12.4.1")
    made_up.write("tree/a", "1")
    made_up.write("fleet.yaml", "nodes: {a100: {gpu: A100, driver: 550}}")
    made_up.extend("files: {/srv: tree}\nenv: {A: one}")
    return made_up


def state(workspace):
    return workspace.project.images.status(workspace.project.cells()[0]).state


@pytest.mark.parametrize("edit", ["file", "variable"])
def test_an_edit_that_leaves_the_lock_alone_is_seen_by_every_command(built, edit):
    built.extend("cuda: 12.4")
    assert state(built) == "missing"
    built.envkiln("build")
    assert (state(built), built.json("check")[0]["verdict"]) == ("current", "runs")
    built.write("tree/a", "2") if edit == "file" else built.edit("A: one", "A: two")
    assert state(built) == "stale"
    assert built.json("check", status=1)[0]["verdict"] == "unknown"
    assert built.json("report")["cells"][0]["state"] == "not built"
    for words in (["audit"], ["test"], ["sbom", "fake"], ["export", "--format=oci-archive"]):
        assert "has changed since it was built" in built.envkiln(*words, status=2).stderr


def test_a_copied_image_is_judged_by_its_records_and_proved_before_it_gets_provenance(built):
    built.envkiln("build")
    shutil.rmtree(built.layout / ".envkiln-inputs")
    assert state(built) == "current"
    built.envkiln("sbom", "fake")
    built.write("tree/a", "2")
    assert "has changed" in built.envkiln("sbom", "fake", status=2).stderr
    built.edit("/srv", "/data")
    assert state(built) == "stale"


@pytest.mark.parametrize("part", [0, 1, -1], ids=["manifest", "config", "layer"])
def test_an_image_that_lost_a_part_is_missing_until_it_is_built_again(built, part):
    (first,) = built.json("build")
    layout = built.project.layout
    blob = layout.blob(layout.get(CELL, first["platform"]).digests[part])
    blob.unlink()
    blob.touch()
    assert state(built) == "missing"
    assert built.json("build")[0]["digest"] == first["digest"]
    assert state(built) == "current"


def after_a_tick(workspace):
    """Nothing is remembered of a build that started as a file was saved."""
    time.sleep(0.05)
    return workspace


def is_answered_from_memory(workspace):
    return "pydantic" not in workspace.envkiln("build", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr


def test_a_remembered_result_never_hides_a_change(built, repository):
    repository.wheel("six")
    built.write("list.txt", "six")
    built.extend("pip: [-r list.txt]")
    digests = [after_a_tick(built).json("build")[0]["digest"]]
    assert is_answered_from_memory(built)
    for name, text in (("tree/a", "2"), ("tree/new/b", "2"), ("list.txt", "six>0")):
        built.write(name, text)
        digests.append(built.json("build")[0]["digest"])
    assert len(set(digests)) == 4
    shutil.rmtree(built.layout / "blobs")
    built.envkiln("build")
    assert state(built) == "current"


def test_a_remembered_result_outlasts_another_layouts_links_to_its_layers(built, tmp_path):
    (image,) = after_a_tick(built).json("build")
    os.link(built.project.layout.blob(image["layers"][-1]["digest"]), tmp_path / "in another layout")
    assert is_answered_from_memory(built)


@pytest.mark.parametrize("edit", ["sm", "the fleet's GPUs"])
def test_other_targets_make_compiled_code_stale(built, with_shell, edit):
    built.extend("cuda: 12.4\nsources: {code: {path: tree, cuda: true, builder: checkout, prefix: /code}}")
    built.envkiln("build")
    built.extend("sm: [90]") if edit == "sm" else built.write("fleet.yaml", "nodes: {h100: {gpu: H100, driver: 550}}")
    done = built.envkiln("check", "--json", status=1)
    assert "does not match its spec and lock" in done.stderr and '"unknown"' in done.stdout
