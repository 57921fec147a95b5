"""Packages from a channel and an index of our own: ordinary, hostile and vanishing ones."""

import gzip
import json

import pytest

from support.packages import tar_bytes

PLACEHOLDER = "/build/" + "placehold_" * 8


@pytest.fixture
def own(like_tiny, repository):
    repository.conda("filler")
    like_tiny.extend(f"channels: [{repository.url}/channel]\nindexes: [{repository.url}/simple]")
    return like_tiny


def locked(workspace, kind):
    lock = json.loads(next(workspace.path.glob("environments/locks/*/*")).read_text())
    return {package["name"]: package for package in lock[kind]}


def test_conda_packages_are_relocated_linked_and_activated(own, repository):
    files = {
        "bin/where": f"#!/bin/sh\necho {PLACEHOLDER}/share\n",
        "lib/blob": b"\1" * 1_048_570 + f"{PLACEHOLDER}/a:{PLACEHOLDER}/b\0end".encode(),
        "bin/.rich-post-link.sh": 'where >"$PREFIX/linked-$PKG_VERSION"; echo notice >"$PREFIX/.messages.txt"',
        "etc/conda/activate.d/rich.sh": 'export CONDA_BACKUP_RICH=old RICH="$CONDA_PREFIX/a b"',
        "share/both": "rich",
    }
    listed = {"bin/where": {"file_mode": "text"}, "lib/blob": {"file_mode": "binary"}}
    repository.conda(
        "rich",
        files=files,
        listed={path: entry | {"prefix_placeholder": PLACEHOLDER} for path, entry in listed.items()},
    )
    repository.conda("other", files={"share/both": "other"})
    own.extend("conda: [rich, other]")
    (built,) = own.json("build")
    script = """cd /opt/conda; cat linked-1.0; echo "$RICH|${CONDA_BACKUP_RICH:-}"; test ! -e .messages.txt
        tr -d '\\0\\1' <lib/blob; echo; stat -c %s lib/blob; cat share/both"""
    *lines, winner = own.shell("tiny", script).splitlines()
    assert lines == ["/opt/conda/share", "/opt/conda/a b|", "/opt/conda/a:/opt/conda/bend", str(len(files["lib/blob"]))]
    assert [(conflict["winner"], conflict["paths"]) for conflict in built["conflicts"]] == [
        (winner, ["/opt/conda/share/both"])
    ]
    assert "127.0.0.1" not in own.shell(
        "tiny", "cat /usr/share/envkiln/* /opt/conda/conda-meta/rich* /opt/conda/.condarc"
    )


def test_wheels_get_their_scripts_and_sdists_are_built_offline(own, repository):
    entry_points = {
        "greet.py": "def main(): print('hi')",
        "greet-1.0.dist-info/entry_points.txt": "[console_scripts]\ngreet = greet:main",
    }
    repository.wheel("greet", files=entry_points, requires=["pip>=20"])
    setup = "from setuptools import setup; setup(name='plain', version='1.0', py_modules=['plain'])"
    sdist = {
        "setup.py": setup,
        "plain.py": "ANSWER = 42",
        "PKG-INFO": "Metadata-Version: 2.2\nName: plain\nVersion: 1.0\n",
    }
    repository.publish(
        "plain", "plain-1.0.tar.gz", gzip.compress(tar_bytes({f"plain-1.0/{k}": v for k, v in sdist.items()}))
    )
    own.edit("[six]", "[six, greet, plain]")
    own.envkiln("build")
    assert "pip" not in locked(own, "pypi")
    script = """greet; python -c 'import plain; print(plain.ANSWER)'
        pip uninstall -qy greet; test ! -e /opt/conda/bin/greet"""
    assert own.shell("tiny", script).split() == ["hi", "42"]


def test_wrong_bytes_stop_the_build_and_stay_out_of_the_cache(own, repository, tmp_path):
    path = repository.conda("swapped", files={"share/x": str(tmp_path)})
    own.extend("conda: [swapped]")
    own.envkiln("lock")
    path.write_bytes(b"something else")
    assert "not the locked" in own.envkiln("build", status=1).stderr
    assert not (own.cache / "downloads" / locked(own, "conda")["swapped"]["sha256"]).exists()
    assert not (own.layout / "index.json").exists()


def test_an_entry_that_escapes_stops_the_build_and_stays_out_of_the_cache(own, repository):
    repository.conda("hostile", files={"../../etc/passwd": "mine"})
    own.extend("conda: [hostile]")
    assert "escapes its folder" in own.envkiln("build", status=1).stderr
    assert not (own.cache / "downloads" / locked(own, "conda")["hostile"]["sha256"]).exists()
