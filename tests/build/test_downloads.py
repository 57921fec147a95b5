"""A source's `url` gives an archive or one file, whatever it is called."""

import bz2
import gzip
import hashlib
import io
import zipfile

import pytest

from support.made_up import files_of
from support.packages import tar_bytes

TAR = tar_bytes({"top/inner.txt": "inside"})


def zip_bytes():
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("top/inner.txt", "inside")
    return buffer.getvalue()


def source(repository, name, data, keys="builder: checkout, prefix: /code"):
    (repository.folder / name.replace("%20", " ")).write_bytes(data)
    return f"{{url: '{repository.url}/{name}', sha256: {hashlib.sha256(data).hexdigest()}, {keys}}}"


def test_archives_are_unpacked_and_other_files_are_copied(with_shell, repository):
    downloads = {
        "tokenizer.json": (b'{"version": "1.0"}' * 40, "tokenizer.json"),
        "two%20words.txt": (b"short", "two words.txt"),
        "vocab.json.gz": (gzip.compress(b"{}"), "vocab.json.gz"),
        "model.pt": (zip_bytes(), "model.pt"),
        "main": (gzip.compress(TAR), "inner.txt"),
        "v1.0": (zip_bytes(), "inner.txt"),
        "code.tbz": (bz2.compress(TAR), "inner.txt"),
        "CODE.ZIP": (zip_bytes(), "inner.txt"),
        "plain.tar.gz": (TAR, "inner.txt"),
    }
    lines = (
        f"  s{number}: {source(repository, name, data, f'builder: checkout, prefix: /code/{number}')}"
        for number, (name, (data, _)) in enumerate(downloads.items())
    )
    with_shell.extend("\n".join(["sources:", *lines]))
    with_shell.envkiln("build")
    files = {path: text for path, text in files_of(with_shell).items() if path.startswith("code/")}
    assert sorted(files) == [f"code/{number}/{file}" for number, (_, file) in enumerate(downloads.values())]
    assert files["code/0/tokenizer.json"] == downloads["tokenizer.json"][0].decode()
    with_shell.envkiln("render")
    assert [path.read_bytes() for path in with_shell.path.rglob("two words.txt")] == [b"short"]


@pytest.mark.parametrize(
    ("name", "data", "keys", "said"),
    [
        ("tokenizer.json", b"{}" * 400, "", "add `builder: checkout` and `prefix: FOLDER`"),
        ("tokenizer.json", b"\n<!DOCTYPE html><html>", "builder: checkout, prefix: /code", "is a web page"),
        ("code.tar.gz", b"Not Found", "", "is not an archive"),
    ],
    ids=["no builder for it", "a page", "no archive"],
)
def test_a_download_that_cant_be_used_is_explained(made_up, repository, name, data, keys, said):
    made_up.extend(f"sources: {{one: {source(repository, name, data, keys)}}}")
    assert said in made_up.envkiln("lock", status=2).stderr
