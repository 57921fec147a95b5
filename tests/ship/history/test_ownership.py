"""`retire` and `rollback` leave alone what may be another project's, and what an unread image may need."""

import shutil

import pytest

from support.publishing import TAG, Publisher
from support.registries import front_of, refusal

pytestmark = pytest.mark.slow


@pytest.fixture
def publisher(made_up, registry):
    return Publisher(made_up, registry)


@pytest.fixture
def other(publisher, tmp_path):
    """Another project under the same prefix."""
    publisher.build(app="a")
    workspace = publisher.workspace.copy_to(tmp_path / "other")
    shutil.copytree(publisher.workspace.path / "base", workspace.path / "base")
    return Publisher(workspace, publisher.registry)


def test_without_a_project_the_cells_of_a_shared_prefix_must_be_named(publisher, other):
    ours, theirs = publisher.publish(1, app="a"), other.publish(1, web="a")
    publisher.publish(2, app="b")
    other.publish(2, web="b")
    stranger, writes = publisher.stranger(), publisher.registry.writes()
    for words in (["retire", "--keep=1", "--yes"], ["rollback"]):
        assert (
            "different projects" in stranger.envkiln("release", *words, "--registry", publisher.prefix, status=2).stderr
        )
    assert publisher.registry.writes() == writes

    stranger.envkiln("release", "retire", "app", "--keep=1", "--yes", "--registry", publisher.prefix)
    assert (publisher.has(ours), publisher.has(theirs, "web")) == (False, True)


def test_another_projects_cell_in_our_repository_stays(publisher, other):
    theirs = []
    for version in (1, 2):
        other.build(app=version)
        other.workspace.edit("3.12", "3.11")
        theirs.append(other.workspace.json("build")[0]["digest"])
        other.workspace.envkiln("publish", "--to", other.prefix, f"--version={version}")
    ours = publisher.publish(1, app="a")
    publisher.publish(2, app="b")
    publisher.release("retire", "--keep=1", "--yes")
    assert (publisher.has(ours), publisher.has(theirs[0])) == (False, True)


@pytest.mark.parametrize(
    ("path", "answer", "is_in_project"),
    [
        ("/v2/ml/deep/team/", refusal(403, "DENIED", "not yours"), True),
        ("/v2/_catalog", refusal(418, "UNKNOWN", "out of order"), True),
        ("/v2/_catalog", refusal(401, "UNAUTHORIZED", "for admins"), False),
    ],
    ids=["a repository", "a failed list", "no list and no project"],
)
def test_nothing_is_deleted_while_an_image_that_may_extend_it_cannot_be_read(publisher, path, answer, is_in_project):
    first = publisher.publish(1, app="a")
    publisher.publish(2, app="b")
    publisher.registry.crane("copy", f"{publisher.prefix}/app:{TAG}", f"{publisher.prefix}/deep/team:{TAG}")
    workspace = publisher.workspace if is_in_project else publisher.stranger()
    with front_of(publisher.registry.address, lambda request: request.path.startswith(path) and answer) as address:
        words = ["release", "retire", "--keep=1", "--registry", f"{address}/ml/app"]
        assert "--allow-unread" in workspace.envkiln(*words, "--yes", status=2).stderr
        assert "not checked" in workspace.envkiln(*words).stderr and publisher.has(first)
        workspace.envkiln(*words, "--yes", "--allow-unread")
    assert not publisher.has(first)


def test_a_release_stays_for_a_neighbouring_matrix_and_for_a_cell_that_has_no_lock_yet(publisher):
    digests = [publisher.publish(version, app=version) for version in (1, 2, 3)]
    workspace = publisher.workspace
    workspace.write("team.yaml", f"environments:\n  team: {{extends: '{publisher.prefix}/app:{TAG}-1'}}\n")
    workspace.envkiln("lock", "-f", "environments/team.yaml")
    workspace.matrix.write_text(f"{workspace.matrix.read_text()}  new: {{base: '{publisher.prefix}/app:{TAG}-2'}}\n")
    publisher.release("retire", "--keep=1", "--yes")
    assert all(map(publisher.has, digests))


def test_nothing_is_deleted_if_a_tag_was_set_while_the_registry_was_read(publisher):
    first = publisher.publish(1, app="a")
    publisher.publish(2, app="b")

    def answer(request):
        if request.path.startswith("/v2/_catalog"):
            publisher.registry.crane("tag", f"{publisher.prefix}/app@{first}", "just-in-time")

    with front_of(publisher.registry.address, answer) as address:
        words = ["release", "retire", "--keep=1", "--yes", "--registry", f"{address}/ml/app"]
        assert "has changed since it was read" in publisher.workspace.envkiln(*words, status=1).stderr
    assert publisher.has(first)
