"""Recorded locks of made-up packages. These tests ask no mirror."""

import json
import shutil

import pytest

from released.records import digests_of


def rebuilt_layers(images):
    """The base's layer is the first, and is never built."""
    return [layer["holds"] for image in images for layer in image["layers"][1:] if not layer["reused"]]


def test_they_give_their_digests_from_the_vendor_folder_and_an_empty_cache(made_up):
    shutil.rmtree(made_up.path / "environments/base")
    images = made_up.json("build", "--frozen", "--offline", "--vendor", "vendor")
    assert digests_of(images) == made_up.released_images()
    assert rebuilt_layers(images)


def test_build_leaves_them_alone_and_lock_adds_only_a_basis(made_up):
    locks, made_up.env = made_up.locks(), {"ENVKILN_OFFLINE": "1", "ENVKILN_VENDOR": "vendor"}
    assert digests_of(made_up.json("build")) == made_up.released_images()
    assert made_up.locks() == locks
    assert {result["state"] for result in made_up.json("lock")} == {"current"}
    for path, text in made_up.locks().items():
        assert json.loads(text) | {"basis": None} == json.loads(locks[path]) | {"basis": None}
    assert digests_of(made_up.json("build", "--frozen")) == made_up.released_images()


@pytest.mark.parametrize(("variable", "folder"), [("ENVKILN_CACHE", "cache"), ("ENVKILN_SHARED_CACHE", "shared-cache")])
def test_a_recorded_cache_rebuilds_nothing(made_up, repository, variable, folder):
    made_up.use_mirror(repository)
    images = made_up.json("build", "--frozen", env={variable: str(made_up.path / folder)})
    assert digests_of(images) == made_up.released_images()
    assert (rebuilt_layers(images), repository.requests) == ([], [])
