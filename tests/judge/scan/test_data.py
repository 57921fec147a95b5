import json
import os
import time
import zipfile

import pytest

from envkiln.model.lock_file import write_lock
from support.advisories import TODAY, advisory, deb, lock_with, wheel, write_zip

LOCK = "lock.json"


@pytest.fixture(autouse=True)
def lock(folder):
    write_lock(folder.path / LOCK, lock_with(pypi=[wheel("six", "1.0")], debian=[deb("bash", "5")]))


def ids(result):
    return [finding["id"] for finding in result["findings"]]


def age(folder, days):
    for index in folder.cache.glob("indexes/advisories-*"):
        os.utime(index, (then := time.time() - days * 86400, then))


def test_data_is_fetched_once_a_day_and_kept_when_the_server_fails(folder, repository):
    pypi = write_zip(repository.folder / "osv/PyPI/all.zip", advisory("A-1", "six"))
    debian = advisory("DSA-1", "bash", ecosystem="Debian:12", modified="2026-01-02T00:00:00Z")
    write_zip(repository.folder / "osv/Debian/all.zip", debian)
    first = folder.json("scan", LOCK)
    assert (ids(first), first["uncovered"], first["data_date"]) == (["DSA-1", "A-1"], [], "2026-01-02")
    write_zip(pypi, advisory("A-2", "six"))
    assert folder.json("scan", LOCK) == first
    age(folder, 2)
    assert folder.json("scan", LOCK, env={"ENVKILN_OFFLINE": "1"}) == first
    assert len(repository.requests) == 2
    assert ids(folder.json("scan", LOCK)) == ["DSA-1", "A-2"]
    age(folder, 2)
    pypi.write_bytes(b"<html>Please log in</html>")
    done = folder.envkiln("scan", LOCK)
    assert "A-2" in done.stdout
    assert "PyPI/all.zip is damaged" in done.stderr and "using the cached ones" in done.stderr
    assert len(list(folder.cache.glob("indexes/advisories-*"))) == 2


def test_one_missing_feed_is_uncovered_and_no_data_is_bad_input(folder, repository):
    assert "--advisories" in folder.envkiln("scan", LOCK, status=2).stderr
    write_zip(repository.folder / "osv/PyPI/all.zip", advisory("A-1", "other"))
    shown = folder.envkiln("scan", LOCK).stdout
    assert "0 findings in 1 package; 1 not covered" in shown
    assert "there are no advisories for Debian:12: bash" in shown
    assert f"advisories for PyPI: dated {TODAY}" in shown


def test_a_folder_is_read_anew_when_it_changes_or_its_index_is_damaged(folder, repository):
    path = write_zip(folder.path / "data/PyPI/all.zip", advisory("A-1", "six"))
    assert ids(folder.json("scan", LOCK, "--advisories", "data")) == ["A-1"]
    write_zip(path, advisory("A-2", "six"))
    assert ids(folder.json("scan", LOCK, env={"ENVKILN_ADVISORIES": "data"})) == ["A-2"]
    [index] = folder.cache.glob("indexes/advisories-*")
    index.write_bytes(index.read_bytes()[:100])
    assert ids(folder.json("scan", LOCK, "--advisories", path)) == ["A-2"]
    assert not repository.requests


def zip_of(members):
    def write(path):
        with zipfile.ZipFile(path, "w") as archive:
            for name, text in members.items():
                archive.writestr(name, text)

    return write


def test_records_as_windows_and_macos_zip_them(folder):
    text = "\ufeff" + json.dumps(advisory("A-1", "six"), indent=1).replace("\n", "\r\n")
    zip_of({"all/A-1.json": text, "__MACOSX/all/._A-1.json": "\0\5", "README": ""})(folder.path / "PyPI.ZIP")
    assert ids(folder.json("scan", LOCK, "--advisories", ".")) == ["A-1"]


@pytest.mark.parametrize(
    ("write", "words"),
    [
        (lambda path: path.touch(), "PyPI.zip is empty"),
        (
            lambda path: path.write_bytes(write_zip(path, advisory("A-1", "six")).read_bytes()[:-30]),
            "PyPI.zip is damaged",
        ),
        (zip_of({}), "PyPI.zip contains no advisories"),
        (zip_of({"A-1.json": ""}), "'A-1.json', which is not valid JSON"),
        (zip_of({"A-1.json": "[]"}), "'A-1.json', at its top"),
        (zip_of({"A-1.json": json.dumps(advisory("A-1", 6))}), "at affected.0.package.name"),
        (zip_of({"A-1.json": json.dumps(advisory("A-1", "six", summary="\ud800"))}), "damaged record, 'A-1.json'"),
        (
            lambda path: write_zip(path, advisory("A-1", "left-pad", ecosystem="npm")),
            "no advisories for PyPI, Debian or Ubuntu in",
        ),
        (lambda path: None, "no advisories for PyPI, Debian or Ubuntu in data"),
        (lambda path: path.parent.rmdir(), "there is no folder data"),
    ],
)
def test_bad_data_is_named(folder, write, words):
    (folder.path / "data").mkdir()
    write(folder.path / "data/PyPI.zip")
    done = folder.envkiln("scan", LOCK, "--advisories", "data", status=2)
    assert words in done.stderr and "hint:" in done.stderr
    assert not done.stdout
