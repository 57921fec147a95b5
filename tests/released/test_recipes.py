"""A release manifest has a hash of each cell's recipes, so these tests hold even the largest cells with no build."""

import pytest

from envkiln import Project
from released.records import RELEASES, Recorded

PROJECTS = [manifest.parents[1] for release in RELEASES for manifest in sorted(release.glob("*/releases/matrix.json"))]


@pytest.fixture(params=PROJECTS, ids=lambda folder: f"{folder.name} of release {folder.parent.name}")
def project(request, tmp_path):
    copy = Recorded.unpacked(request.param, tmp_path / "project", tmp_path / "empty-cache")
    copy.env = {"ENVKILN_OFFLINE": "1"}
    return copy


def test_nothing_has_changed_since_the_release(project):
    for manifest in sorted(project.path.glob("releases/**/*.json")):
        matrix = "environments" / manifest.relative_to(project.path / "releases").with_suffix(".yaml")
        cells = {image["cell"] for image in project.read(manifest)["images"]}
        assert project.json("list", "-f", matrix, "--changed-since", manifest, *cells) == []


def test_render_writes_the_recorded_text(project):
    """Only the environments in the folder are named, since `render` refuses some cells."""
    folder = project.path / "dockerfiles"
    project.envkiln("render", "--check", *{path.relative_to(folder).parts[0] for path in folder.rglob("Dockerfile")})


def test_a_change_since_the_release_is_listed(release, tmp_path):
    shipped = Recorded.unpacked(release / "shipped", tmp_path / "shipped", tmp_path / "empty-cache")
    shipped.extend("when: [{unless: {jax: none}, files: {/etc/motd: {text: new}}}]")
    listed = shipped.json("list", "--changed-since", "releases/matrix.json")
    assert [list(cell["frameworks"]) for cell in listed] == [["jax"]]


def test_the_examples_still_expand(release, tmp_path):
    shipped = Recorded.unpacked(release / "shipped", tmp_path / "shipped", tmp_path / "empty-cache")
    examples = list(shipped.path.glob("environments/examples/*.yaml"))
    assert examples and all(Project(example, cache=shipped.cache).cells() for example in examples)
