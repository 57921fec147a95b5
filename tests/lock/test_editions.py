"""A lock stays in its edition until it is upgraded."""

import json

import pytest

from envkiln import InputError
from envkiln.model.lock_file import read_lock, write_lock

FEATURE = """
when:
  - if: {edition: ">=2"}
    conda: [newer]
    env: {IMPROVED: yes}
"""


@pytest.fixture
def old(made_up, repository):
    """Locked in edition 1. The mirror has since got a later version of its package."""
    repository.conda("aa")
    made_up.extend("conda: [aa]")
    made_up.envkiln("lock")
    write_lock(made_up.lock_file, read_lock(made_up.lock_file).in_edition(1))
    repository.conda("aa", "2.0")
    repository.conda("newer")
    return made_up


def header(workspace):
    lock = json.loads(workspace.lock_file.read_text())
    return lock["format"], lock.get("edition")


def test_a_new_lock_and_the_version_name_the_newest_edition(made_up):
    assert made_up.json("lock")[0]["edition"] == 3
    assert header(made_up) == (2, 3)
    assert made_up.envkiln("--version").stdout.endswith(" (edition 3)\n")


def test_neither_an_edit_nor_an_update_moves_a_lock(old):
    old.edit("[aa]", "[aa, newer]")
    old.envkiln("build")
    old.envkiln("lock", "--update")
    assert header(old) == (1, None)
    assert old.locked("conda")["aa"] == "2.0"


def test_an_upgrade_keeps_the_pins_needs_no_mirror_and_says_what_changes(old):
    (before,), pins = old.json("build", "--frozen"), old.locked("conda")
    printed = old.envkiln("lock", "--upgrade", env={"ENVKILN_OFFLINE": "1"}).stdout
    assert "edition 1 → 3" in printed and "note: " in printed
    assert (header(old), old.locked("conda")) == ((2, 3), pins)
    assert "has changed" in old.envkiln("export", "--format=oci-archive", status=2).stderr
    assert old.json("build", "--frozen")[0]["digest"] != before["digest"]
    assert old.json("lock", "--upgrade")[0]["state"] == "current"


def test_a_feature_can_differ_by_edition(old):
    old.write("features/improved.yaml", FEATURE)
    old.extend("features: [improved]")
    old.envkiln("build", "--frozen")
    assert "IMPROVED" not in old.project.images.current(old.project.cell("fake")).env
    changes = {change["name"]: change["new"] for change in old.json("lock", "--upgrade")[0]["changes"]}
    assert changes == {"edition": "3", "newer": "1.0 0"}
    old.envkiln("build", "--frozen")
    assert old.project.images.current(old.project.cell("fake")).env["IMPROVED"] == "yes"


def test_cells_from_before_an_upgrade_still_build(old, monkeypatch):
    monkeypatch.setenv("CONDA_CHANNEL_ALIAS", old.env["CONDA_CHANNEL_ALIAS"])
    cells = (project := old.project).cells()
    assert project.lock(cells, upgrade=True)[0].is_changed
    assert project.lock_state(cells[0]) == "current"
    assert project.build(cells, frozen=True)[0].lock.edition == 3


@pytest.mark.parametrize("later", [{"format": 99}, {"edition": 4}, {"format": 1, "edition": 4, "new": []}])
def test_a_later_lock_asks_for_a_later_envkiln(old, later):
    old.lock_file.write_text(text := json.dumps(json.loads(old.lock_file.read_text()) | {"format": 2} | later))
    for words in (["build"], ["lock"], ["lock", "--upgrade"], ["lock", "--update"]):
        assert "hint: upgrade envkiln" in old.envkiln(*words, status=2).stderr
    assert old.lock_file.read_text() == text


def test_a_lock_that_lost_its_edition_is_not_taken_for_the_first(made_up):
    made_up.envkiln("lock")
    made_up.lock_file.write_text(made_up.lock_file.read_text().replace('"edition": 3,', ""))
    with pytest.raises(InputError, match="format 2 has no edition 1"):
        made_up.project.build(made_up.project.cells())


@pytest.mark.parametrize(
    ("cuda", "before", "now"),
    [
        ("13.5", "cuda>=13.5", "cuda>=13.5 driver>=580"),
        ("13.9", "cuda>=13.9", "cuda>=13.9 driver>=580"),
        ("14.0", "cuda>=14.0", "cuda>=14.0"),
        ("11.0", "cuda>=11.0 driver>=450.36.06", "cuda>=11.0 driver>=450.36.06"),
    ],
)
def test_from_edition_3_an_unknown_toolkit_takes_the_driver_of_its_major(made_up, repository, cuda, before, now):
    repository.conda("cuda-cudart" if cuda > "12" else "cudatoolkit", cuda)
    made_up.extend(f"cuda: {cuda}")
    made_up.envkiln("lock")
    write_lock(made_up.lock_file, read_lock(made_up.lock_file).in_edition(2))
    for expected in (before, now):
        (built,) = made_up.json("build", "--frozen")
        assert (
            made_up.project.images.current(made_up.project.cell(built["cell"])).env["NVIDIA_REQUIRE_CUDA"] == expected
        )
        made_up.envkiln("lock", "--upgrade")


def test_guessed_axes_stay_those_of_the_locks_edition(made_up):
    """Edition 2 didn't know CUDA 13.4, and passed over a line that named it."""
    made_up.write("environment.yml", "dependencies: [python=3.12, cuda-version=13.4]")
    made_up.write("matrix.yaml", "environments: {it: {from: environment.yml}}")
    assert made_up.project.cell("it").cuda == "13.4"
    made_up.write("locks/it/py3.12-cuda12.8.amd64.json", '{"format": 2, "edition": 2}')
    assert (made_up.project.cell("it").cuda, made_up.project.cell("it").edition) == ("12.8", 2)


def test_another_release_of_a_library_that_writes_bytes_is_refused(made_up, tmp_path):
    (record := tmp_path / "site/installer-1.9.dist-info").mkdir(parents=True)
    (record / "METADATA").write_text("Name: installer\nVersion: 1.9\n")
    refusal = made_up.envkiln("build", env={"PYTHONPATH": str(record.parent)}, status=1).stderr
    assert "installer 1.9 is installed" in refusal and "-m pip install installer==" in refusal
