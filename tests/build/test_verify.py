import hashlib
from dataclasses import replace

import pytest

from envkiln.base.archives.entry import file, link
from envkiln.base.archives.tar import tar_chunks
from envkiln.base.archives.trees import with_parents
from envkiln.build.difference import first_difference
from envkiln.image.oci import LAYER, Blob, Image
from envkiln.store.cache import Cache

BELOW = {"etc/same": file(b"same")}
ORIGINAL = {"opt/a": file(b"one"), "opt/z": link("a")}


@pytest.fixture
def image(tmp_path):
    def layer(tree):
        digest = f"sha256:{hashlib.sha256(data := b''.join(tar_chunks(with_parents(tree)))).hexdigest()}"
        (tmp_path / digest).write_bytes(data)
        return Blob(tmp_path / digest, LAYER, digest, len(data), digest)

    return lambda *trees, **settings: Image({"config": settings}, tuple(map(layer, trees)))


@pytest.mark.parametrize(
    ("layers", "expected"),
    [
        ([ORIGINAL | {"opt/a": file(b"two")}, {"bin/later": file(b"")}], "/opt/a differs in content"),
        ([ORIGINAL | {"opt/a": file(b"three")}], "/opt/a differs: its size was 3, and is 5"),
        ([ORIGINAL | {"opt/a": file(b"one", executable=True)}], "/opt/a differs: its mode was 644, and is 755"),
        ([ORIGINAL | {"opt/a": replace(file(b"one"), gid=7)}], "/opt/a differs: its owner was 0:0, and is 0:7"),
        ([ORIGINAL | {"opt/z": link("b")}], "/opt/z differs: its target was a, and is b"),
        ([{"opt/a": file(b"one")}], "/opt/z is only in the original image"),
        ([{"etc/new": file(b"")}, ORIGINAL], "/etc/new is only in the rebuilt image"),
        ([{path: entry} for path, entry in ORIGINAL.items()], "has the same files and settings, but is packed"),
    ],
)
def test_the_first_file_that_differs_is_named(image, tmp_path, layers, expected):
    found = first_difference(image(BELOW, ORIGINAL), image(BELOW, *layers), Cache(tmp_path / "cache"))
    assert str(found).startswith(expected)


def test_a_setting_that_differs_is_named(image, tmp_path):
    found = first_difference(image(BELOW, Env=["A=1"]), image(BELOW, Env=["A=2"]), Cache(tmp_path / "cache"))
    assert str(found) == "has the same files, but a different Env"


@pytest.mark.parametrize(
    ("against", "said"),
    [("sha256:abc", "not a complete digest"), ("no.json", "no release manifest"), ("empty.json", "none of the chosen")],
)
def test_what_is_neither_digest_nor_release_is_refused(like_tiny, against, said):
    (like_tiny.path / "empty.json").write_text('{"format": 1}')
    assert said in like_tiny.envkiln("build", "--verify", against, status=2).stderr


@pytest.mark.slow
def test_a_digest_is_verified_and_nothing_is_written(like_tiny):
    digest, files = like_tiny.json("build")[0]["digest"], like_tiny.files()
    verified = like_tiny.envkiln("build", "--verify", digest)
    assert verified.stdout.split() == ["tiny:py3.12-cpu", "linux/amd64", digest, "same"]
    assert like_tiny.files() == files


@pytest.mark.slow
def test_a_step_that_varies_is_found_by_comparing_with_the_registry(like_tiny, registry):
    like_tiny.write("matrix.yaml", like_tiny.matrix.read_text() + "    run: head -c 16 /dev/urandom >/opt/seed\n")
    like_tiny.env |= registry.env
    like_tiny.envkiln("build")
    like_tiny.envkiln("publish", "--to", registry.address, "--version=1")
    [verdict] = like_tiny.json("build", "--verify=build/release.json", "--output=elsewhere", status=1)
    assert verdict["difference"] == {"path": "/opt/seed", "what": "differs in content"}
