import pytest

from support.publishing import Publisher


@pytest.mark.parametrize("has_record", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_a_bare_push_does_not_move_the_tag_of_a_release(made_up, registry, has_record):
    released = (publisher := Publisher(made_up, registry)).publish(None, app="a")
    for tag in (tag for tag in registry.tags("ml/app") if ".release-" in tag and not has_record):
        registry.crane("delete", f"{publisher.prefix}/app:{tag}")
    made_up.envkiln("build", "--push", publisher.prefix)

    made_up.edit("CONTENT: ca", "CONTENT: unaudited")
    assert "points to a published release" in made_up.envkiln("build", "--push", publisher.prefix, status=2).stderr
    assert publisher.current() == released


@pytest.mark.slow
def test_a_bare_push_replaces_a_bare_push(made_up, registry):
    publisher = Publisher(made_up, registry)
    publisher.publish(1, "--no-moving-tag", app="released")
    for content in "ab":
        digest = publisher.build(app=content)["app"]
        made_up.envkiln("build", "--push", publisher.prefix)
        assert publisher.current() == digest
