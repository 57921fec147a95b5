"""Where rollbacks lead after images came twice, releases were undone, and others were retired."""

import pytest

from support.publishing import TAG, Publisher

pytestmark = pytest.mark.slow


@pytest.fixture
def publisher(made_up, registry):
    return Publisher(made_up, registry)


@pytest.mark.parametrize("has_first_format", [True, False])
def test_rollbacks_come_to_an_end_though_an_image_was_published_twice(publisher, has_first_format):
    digests = [publisher.publish(version, app=content) for version, content in enumerate("abcb", 1)]
    if has_first_format:
        publisher.rewrite_records()
    for version in (3, 2, 1):
        assert (publisher.roll_back(), publisher.current()) == ({"app": str(version)}, digests[version - 1])
    assert "no earlier release" in publisher.release("rollback", status=2).stderr


def test_an_undone_release_does_not_push_out_the_one_that_a_rollback_needs(publisher):
    first = publisher.publish(1, app="a")
    publisher.publish(2, app="bad")
    publisher.roll_back()
    publisher.publish(3, app="c")
    assert publisher.rows("retire", "--keep=2", "--yes")[-1]["reason"] == "needed for a rollback"
    assert (publisher.roll_back(), publisher.current()) == ({"app": "1"}, first)


def test_a_rollback_passes_over_retired_releases_and_never_lands_on_an_undone_one(publisher):
    publisher.publish(1, app="a")
    publisher.publish(2, app="bad")
    for version in (1, 2):
        publisher.registry.crane("tag", f"{publisher.prefix}/app:{TAG}-{version}", f"paper-{version}")
    publisher.roll_back()
    third = publisher.publish(3, app="c")
    publisher.publish(4, app="d")
    publisher.release("retire", "--keep=1", "--yes")
    assert not publisher.has(third) and publisher.roll_back() == {"app": "1"}


def test_a_rollback_does_not_guess_what_came_before_an_image_that_is_no_release(publisher):
    publisher.publish(1, app="a")
    publisher.publish(2, app="bad")
    publisher.roll_back()
    publisher.registry.crane("mutate", f"{publisher.prefix}/app:{TAG}", "--env=BY=hand")
    third = publisher.publish(3, app="c")
    assert "name the release to go back to: --to " in publisher.release("rollback", status=2).stderr
    assert publisher.current() == third


def test_a_cell_that_a_release_added_does_not_block_the_next_rollback(publisher):
    publisher.publish(1, app="a")
    publisher.publish(2, app="b")
    publisher.publish(3, app="c", added="a")
    assert [publisher.roll_back(), publisher.roll_back()] == [{"app": "2"}, {"app": "1"}]


def test_a_publish_from_a_host_whose_clock_is_behind_keeps_its_place(publisher):
    publisher.publish(1, app="a")
    publisher.rewrite_records(edit=lambda record: record | {"date": "2099-01-01T00:00:00Z"})
    publisher.publish(2, app="b")
    assert [row["version"] for row in publisher.rows("list")] == ["2", "1"]
    assert publisher.roll_back() == {"app": "1"}


def test_a_retired_image_that_came_back_and_was_undone_is_not_gone_back_to(publisher):
    publisher.publish(1, app="a")
    second = publisher.publish(2, app="b")
    publisher.release("retire", "--keep=1", "--yes")
    publisher.publish(3, app="a")
    assert publisher.roll_back() == {"app": "2"}
    publisher.release("rollback", status=2)
    assert publisher.current() == second
