"""A release's whole life on stand-ins for GitLab, Quay, GHCR and Docker Hub."""

import pytest

from envkiln.model.release import read_release
from support.hosted import DockerHub, Ghcr, GitLab, Quay
from support.publishing import TAG, Publisher
from support.registries import front_of, refusal
from support.runners import records_in


def test_gitlab_takes_the_record(made_up, registry):
    with GitLab.before(registry) as gitlab:
        digest = (publisher := Publisher(made_up, registry, gitlab.address)).publish(1, app="a")
        assert [(row["digest"], bool(row["date"])) for row in publisher.rows("list")] == [(digest, True)]
    assert read_release(made_up.path / "build/release.json").images[0].digest == digest


@pytest.mark.slow
def test_no_tag_moves_if_the_record_is_refused(made_up, registry):
    first = (publisher := Publisher(made_up, registry)).publish(1, app="a")
    publisher.build(app="b")
    refused = refusal(400, "MANIFEST_INVALID", "no such thing here")
    with front_of(
        registry.address, lambda request: ".release-" in request.path and request.body and refused
    ) as address:
        made_up.envkiln("publish", "--to", f"{address}/ml", "--version=2", status=1)
    assert publisher.current() == first and f"{TAG}-2" not in registry.tags("ml/app")


@pytest.mark.slow
@pytest.mark.parametrize("kind", [GitLab, Quay])
def test_a_retirement_comes_to_its_end(made_up, registry, kind):
    with kind.before(registry) as service:
        first = (publisher := Publisher(made_up, registry, service.address)).publish(1, app="a")
        publisher.publish(2, app="b")
        publisher.release("retire", "--keep=1", "--yes")
        service.collect_garbage()
        assert [row["version"] for row in publisher.rows("list")] == ["2"] and not publisher.has(first)
    assert not [tag for tag in registry.tags("ml/app") if first[7:31] in tag]
    assert len(records_in(registry, "ml/app")) == 1


@pytest.mark.slow
@pytest.mark.parametrize("version", [None, "1"], ids=["with no version", "whose version was forced away"])
def test_a_release_outlasts_the_collection_of_untagged_images_until_it_is_retired(made_up, registry, version):
    with Quay.before(registry) as quay:
        first = (publisher := Publisher(made_up, registry, quay.address)).publish(version, app="a")
        second = publisher.publish(version, "--force", app="b")
        quay.collect_garbage()
        assert publisher.has(first)
        publisher.roll_back()
        quay.collect_garbage()
        assert publisher.current() == first and publisher.has(second)

        publisher.roll_back(f"--to={second}")
        publisher.release("retire", "--keep=1", "--yes")
        quay.collect_garbage()
    assert not publisher.has(first) and publisher.has(second)


@pytest.mark.slow
def test_ghcr_users_are_told_where_to_delete(made_up, registry):
    with Ghcr.before(registry) as ghcr:
        (publisher := Publisher(made_up, registry, ghcr.address)).publish(1, app="a")
        publisher.publish(2, app="b")
        tags = registry.tags("ml/app")
        hint = publisher.release("retire", "--keep=1", "--yes", status=2).stderr.splitlines()[-1]
    assert "Packages API" in hint and "log in" not in hint and registry.tags("ml/app") == tags


@pytest.mark.slow
def test_reading_the_history_uses_none_of_docker_hubs_pulls(made_up, registry):
    publisher = Publisher(made_up, registry)
    for version in (1, 2, None):
        publisher.publish(version, app=version)
    stranger = publisher.stranger()
    with DockerHub.before(registry) as hub:
        place = ["--registry", f"{hub.address}/ml/app"]
        assert [row["version"] for row in stranger.json("release", "list", *place)] == [None, "2", "1"]
        assert len(stranger.json("release", "find", "pip", *place)["images"]) == 3
        assert hub.pulls == 0

        # A record of the first format costs one pull, once.
        publisher.rewrite_records()
        assert stranger.json("release", "list", *place) == stranger.json("release", "list", *place)
        assert hub.pulls == 3
