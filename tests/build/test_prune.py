"""`prune` and `release --prune` keep what another cell or another matrix still needs."""

import subprocess

import pytest

from envkiln.model.release import Release, ReleasedImage, read_release, write_release
from support.made_up import CELL

NOTHING = {"locks": [], "images": []}
LOCK = "environments/locks/fake/py3.12-cpu.amd64.json"


@pytest.mark.parametrize(
    "child",
    [
        f"extends: 'oci:../build/oci:{CELL}'",
        pytest.param(f"base: 'oci:../build/oci:{CELL}', python: 3.12, base_python: true", marks=pytest.mark.slow),
        pytest.param("extends: 'oci:../build/oci'", marks=pytest.mark.slow),
    ],
)
def test_a_built_image_stays_until_no_cell_builds_on_it(made_up, child):
    made_up.envkiln("build")
    made_up.write("matrix.yaml", f"environments: {{child: {{{child}, conda_cli: false, bytecode: false}}}}")
    if "base" not in child:
        assert "envkiln prune" not in made_up.envkiln("lock").stderr
    assert made_up.json("prune") == NOTHING and CELL in made_up.project.layout.names()

    made_up.write("matrix.yaml", "environments: {unrelated: {python: 3.12}}")
    pruned = made_up.json("prune")
    assert pruned["images"] == [CELL] and LOCK in pruned["locks"]


@pytest.mark.needs("git")
def test_only_locks_go_and_not_one_that_a_matrix_elsewhere_in_the_repository_extends(made_up):
    made_up.envkiln("lock")
    subprocess.run(["git", "init", "--quiet"], cwd=made_up.path, check=True)
    made_up.write("matrix.yaml", "environments: {unrelated: {python: 3.12}}")
    made_up.write("locks/notes/why.json", "{}")
    elsewhere = made_up.write("../teams/vision/matrix.yaml", f"environments: {{vision: {{extends: ../../{LOCK}}}}}")
    assert made_up.json("prune") == NOTHING
    elsewhere.unlink()
    assert made_up.json("prune")["locks"] == [LOCK]


def test_a_neighbouring_matrix_keeps_its_entries_and_stops_a_prune_while_it_cannot_be_read(workspace):
    workspace.write("matrix.yaml", "environments: {ours: {python: 3.12}}")
    neighbour = workspace.write("other.yaml", '"environments": {theirs: {python: 3.12}}')
    images = [
        ReleasedImage(cell=f"{name}:py3.12-cpu", platform="linux/amd64", digest="sha256:0")
        for name in ("gone", "ours", "theirs")
    ]
    write_release(path := workspace.path / "build/release.json", Release(images=images))
    lock = workspace.write("locks/theirs/py3.12-cpu.amd64.json", "{}")
    workspace.envkiln("release", "--prune")
    assert list(read_release(path).images) == images[1:]

    neighbour.write_text("environments: [")
    for words in (["release", "--prune"], ["prune"]):
        assert "other.yaml" in workspace.envkiln(*words, status=2).stderr
    assert list(read_release(path).images) == images[1:] and lock.exists()
