"""Random publishes, rollbacks and retirements, compared with a model that remembers what really happened."""

import random
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

import pytest

from envkiln.image.oci import digest_of
from envkiln.model.release_record import ReleaseRecord
from envkiln.ship.history.past_release import PastRelease, StoredRecord
from envkiln.ship.history.tag_history import TagHistory
from support.hosted import Quay
from support.made_up import CELL
from support.publishing import TAG, Publisher

REAL = [pytest.mark.slow, pytest.mark.needs("docker-registry")]
WEIGHTS = {"publish": 9, "back": 6, "to": 1, "retire": 3, "pin": 1}


@dataclass
class Model:
    stack: list = field(default_factory=list)
    """The images that rollbacks go back through. The last one has the moving tag."""
    releases: list = field(default_factory=list)
    """Each version with its image, the oldest first."""
    stacks: dict = field(default_factory=dict)
    """By version, the stack as its publish left it."""
    pinned: set = field(default_factory=set)

    def publish(self, version, image):
        self.stack = self._of_live([*self.stack, image], also=image)
        self.releases.append((version, image))
        self.stacks[version] = self.stack

    def retire(self, keep):
        """Returns the images that go."""
        kept = {*(image for _, image in self.releases[-keep:]), *self.stack[-keep:], *self.pinned}
        gone = {image for _, image in self.releases} - kept
        self.releases = [(version, image) for version, image in self.releases if image in kept]
        self.stack = self._of_live(self.stack)
        self.stacks = {version: self._of_live(self.stacks[version]) for version, _ in self.releases}
        return gone

    def _of_live(self, stack, also=None):
        live = [image for image in stack if image == also or any(image == one for _, one in self.releases)]
        return [image for image, below in zip(live, [None, *live], strict=False) if image != below]


def play(publisher, seed, steps, after_each=lambda: None):
    dice, model, story = random.Random(seed), Model(), []
    for version in map(str, range(1, steps + 1)):
        action = dice.choices(list(WEIGHTS), WEIGHTS.values())[0] if story[1:] else "publish"
        story.append(f"{version} {action}")
        if action == "publish":
            model.publish(version, publisher.publish(version, app=dice.choice("abcde")))
        elif action == "back":
            publisher.release("rollback", status=0 if model.stack[1:] else 2)
            model.stack = model.stack[:-1] or model.stack
        elif action == "to":
            target, image = dice.choice(model.releases)
            publisher.release("rollback", f"--to={target}")
            model.stack = model.stack if image == model.stack[-1] else model.stacks[target]
        elif action == "retire":
            publisher.release("retire", f"--keep={(keep := dice.randint(1, 3))}", "--yes")
            gone = model.retire(keep)
            after_each()
            assert not any(map(publisher.has, gone)), story
        else:
            model.pinned.add(image := dice.choice(model.releases)[1])
            publisher.registry.crane("tag", f"{publisher.prefix}/app@{image}", f"pinned-{version}")
        after_each()
        assert publisher.current() == model.stack[-1], story
        tags = {tag.removeprefix(f"{TAG}-") for tag in publisher.registry.tags("ml/app") if tag.startswith(f"{TAG}-")}
        assert tags == {version for version, _ in model.releases}, story
        assert all(publisher.has(image) for _, image in model.releases), story
    listed = [(row["version"], row["digest"]) for row in publisher.rows("list")]
    assert listed == model.releases[::-1], story


def test_a_short_history_agrees_with_the_model(made_up, registry):
    play(Publisher(made_up, registry), 200, 8)


@pytest.mark.parametrize("seed", [pytest.param(seed, marks=REAL) for seed in range(3)])
def test_a_long_history_on_the_reference_registry_agrees_with_the_model(made_up, request, monkeypatch, seed):
    monkeypatch.setenv("REGISTRY_STORAGE_DELETE_ENABLED", "true")
    play(Publisher(made_up, request.getfixturevalue("real_registry")), seed, 40)


@pytest.mark.slow
def test_a_long_history_on_quay_agrees_with_the_model(made_up, registry):
    with Quay.before(registry) as quay:
        play(Publisher(made_up, registry, quay.address), 3, 25, after_each=quay.collect_garbage)


@pytest.mark.parametrize("seeds", [range(30), pytest.param(range(30, 3000), marks=pytest.mark.slow)])
def test_the_way_back_agrees_with_the_model_in_many_histories_without_a_registry(seeds):
    for seed in seeds:
        dice, model, records, notes, tag = random.Random(seed), Model(), [], [], None
        for version in map(str, range(1, 50)):
            history = history_of(records, tag, notes)
            action = dice.choices(list(WEIGHTS), WEIGHTS.values())[0] if records else "publish"
            step = None
            if action == "publish":
                model.publish(version, image := digest_of(dice.choice("abcde").encode()))
                latest = max([datetime.now(UTC), *(note.date for note in notes)]) + timedelta(microseconds=1)
                facts = {"moved_tag": image != tag, "replaced": tag, "platforms": (), "manifest": image}
                records.append(ReleaseRecord(cell=CELL, version=version, date=latest, digest=image, **facts))
                tag = image
            elif action == "back" and model.stack[1:]:
                step, model.stack = history.way_back[1], model.stack[:-1]
            elif action == "to" and (chosen := dice.choice(history.releases)).digest != tag:
                step, model.stack = history.step_of(chosen), model.stacks[chosen.version]
            elif action == "retire":
                gone = model.retire(dice.randint(1, 3))
                if removed := [release for release in history.releases if release.digest in gone]:
                    notes = list(filter(None, [history.note_for_removal(removed)]))
                    records = [record for record in records if record.digest not in gone]
            elif action == "pin":
                model.pinned.add(dice.choice(model.releases)[1])
            if step:
                notes, tag = [*notes, *filter(None, [history.note_for_move(step)])], step.digest
            way_back = [step.digest for step in history_of(records, tag, notes).way_back]
            assert way_back == model.stack[::-1], (seed, version)


def history_of(records, tag, notes):
    stored = (StoredRecord("", digest_of(record.version.encode()), record) for record in reversed(records))
    return TagHistory(
        [PastRelease("", CELL, one.record.version, one.record.digest, {}, (one,)) for one in stored], tag, notes
    )
