import codecs
from concurrent.futures import ThreadPoolExecutor

import pytest

from envkiln import InputError
from envkiln.model.release import MachineImage, Release, ReleasedImage, read_release, update_release


def image(cell, digest="sha256:0", **others):
    return ReleasedImage(cell=cell, platform="linux/amd64", digest=digest, **others)


def test_an_update_replaces_its_own_entries_and_keeps_the_rest(tmp_path):
    path, machine = tmp_path / "build" / "release.json", MachineImage(name="agent", cloud="aws", id="ami-1")
    update_release(path, Release(version="1", images=[image("b:x"), image("a:x")]))
    update_release(path, Release(version="2", images=[image("b:x", "sha256:1")]))
    update_release(path, Release(machine_images=[machine]))
    expected = Release(version="2", images=[image("a:x"), image("b:x", "sha256:1")], machine_images=[machine])
    assert read_release(path) == expected


def test_an_update_without_a_version_keeps_the_version(tmp_path):
    update_release(path := tmp_path / "release.json", Release(version="1", images=[image("a:x")]))
    assert update_release(path, Release(images=[image("a:x", "sha256:1")])).version == "1"


def test_copies_of_one_image_add_up_and_those_of_another_are_dropped(tmp_path):
    def published(registry, index):
        entry = image("a:x", references=[f"{registry}/a@{index}"], tags=[f"{registry}/a:x"])
        return update_release(tmp_path / "release.json", Release(images=[entry])).images[0].tags

    published("one", "sha256:1")
    assert published("two", "sha256:1") == ("two/a:x", "one/a:x")
    assert published("two", "sha256:2") == ("two/a:x",)


def test_updates_at_once_lose_nothing(tmp_path):
    path = tmp_path / "release.json"
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda number: update_release(path, Release(images=[image(f"a:{number}")])), range(16)))
    assert len(read_release(path).images) == 16


def test_it_reads_the_same_after_a_windows_editor(tmp_path):
    path = tmp_path / "release.json"
    release = update_release(path, Release(images=[image("a:x")]))
    path.write_bytes(codecs.BOM_UTF8 + path.read_bytes().replace(b"\n", b"\r\n"))
    assert read_release(path) == release


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"format": 1,\n', "release.json:2:1: the release manifest is not valid JSON"),
        pytest.param("[" * 100_000, "not valid JSON", id="deep"),
        ('{"format": 1, "version": "\\ud800"}', "not valid JSON"),
        ("[]", "not a release manifest"),
        ('{"format": 9}', "has format 9"),
        ('{"format": 1, "images": [{}]}', "at images.0.cell"),
    ],
)
def test_another_file_is_refused_and_kept(tmp_path, text, cause):
    (path := tmp_path / "release.json").write_text(text)
    with pytest.raises(InputError, match=cause):
        update_release(path, Release(version="1"))
    assert path.read_text() == text
