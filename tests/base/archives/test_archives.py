import bz2
import gzip
import io
import lzma
import random
import subprocess
import sys
import tarfile
from dataclasses import replace

import pytest
import xz
from hypothesis import given
from hypothesis import strategies as st

from envkiln.base.archives.bzip2 import bzip2_chunks
from envkiln.base.archives.deb import pick_from_deb
from envkiln.base.archives.entry import EPOCH, FOLDER, BadArchive, Entry, Span, file, link
from envkiln.base.archives.read import read_archive
from envkiln.base.archives.spool import Spool
from envkiln.base.archives.tar import tar_chunks
from envkiln.base.archives.trees import normalized, stacked, through_links
from envkiln.base.archives.untar import read_tar
from support.packages import symlink, tar_bytes

names = st.text(st.characters(exclude_characters="/\0", exclude_categories=["Cs"]), min_size=1, max_size=130)
entries = st.one_of(
    st.builds(Entry, st.just("file"), st.integers(0, 0o7777), st.binary(max_size=1100), uid=st.integers(0, 2**32 - 2)),
    st.builds(link, names),
)


@given(st.dictionaries(names, entries, max_size=5))
def test_tarfile_reads_back_what_we_write(tree):
    with tarfile.open(fileobj=io.BytesIO(b"".join(tar_chunks(tree))), encoding="utf-8") as archive:
        assert archive.getnames() == sorted(tree)
        for member in archive:
            entry = tree[member.name]
            assert (member.mode, member.uid, member.mtime, member.linkname) == (
                entry.mode,
                entry.uid,
                EPOCH,
                entry.target,
            )
            assert entry.kind == "link" or archive.extractfile(member).read() == entry.data


@given(st.dictionaries(names.filter(lambda name: name not in (".", "..")), entries, max_size=5), st.data())
def test_we_read_what_tarfile_writes_and_refuse_it_damaged(tmp_path_factory, tree, data):
    path, form = (
        tmp_path_factory.getbasetemp() / "a.tar",
        data.draw(st.sampled_from([tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])),
    )
    with tarfile.open(path, "w", format=form, encoding="utf-8", pax_headers={"comment": "global"}) as archive:
        for name, entry in tree.items():
            info = symlink(entry.target) if entry.kind == "link" else tarfile.TarInfo()
            info.name, info.mode, info.uid, info.size = name, entry.mode, entry.uid, entry.size
            archive.addfile(info, io.BytesIO(entry.read()))
    found = read_tar(Span(path, path.stat().st_size))
    assert {name: replace(entry, data=entry.read()) for name, entry in found.items()} == tree
    path.write_bytes(b"!" + (whole := path.read_bytes())[1:])
    if whole[0] != ord("!"):
        with pytest.raises(BadArchive, match="damaged"):
            read_tar(Span(path, len(whole)))


def test_a_long_ustar_name_is_joined_to_its_prefix(tmp_path):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w", format=tarfile.USTAR_FORMAT) as archive:
        archive.addfile(tarfile.TarInfo(name := f"{'d' * 120}/{'n' * 100}"))
    assert read(tmp_path, buffer.getvalue()) == {name: b""}


def test_gnu_tar_unpacks_long_names_and_hard_links(tmp_path):
    (tmp_path / "data").write_text("shared")
    shared, long = file(Span(tmp_path / "data", 6)), "n" * 200
    subprocess.run(
        ["tar", "-x"],
        input=b"".join(tar_chunks({"d": FOLDER, f"d/{long}": shared, "e": shared})),
        cwd=tmp_path,
        check=True,
    )
    assert (tmp_path / "e").read_text() == "shared"
    assert (tmp_path / "e").samefile(tmp_path / "d" / long)


def read(tmp_path, data, name="a.tar"):
    (tmp_path / name).write_bytes(data)
    with Spool(tmp_path) as spool:
        return {path: entry.read() for path, entry in normalized(read_archive(tmp_path / name, name, spool)).items()}


@pytest.mark.parametrize(
    "files",
    [
        {"../out": "x"},
        {"/etc/passwd": "x"},
        {"a/../../out": "x"},
        {"a": symlink("/etc"), "a/passwd": "x"},
        {"etc/.wh.passwd": ""},
    ],
    ids=["parent", "absolute", "hidden parent", "through a link", "whiteout"],
)
def test_an_entry_that_reaches_outside_is_refused(tmp_path, files):
    with pytest.raises(BadArchive):
        read(tmp_path, tar_bytes(files))


@pytest.mark.parametrize(("codec", "suffix"), [(gzip, "gz"), (lzma, "xz"), (bz2, "bz2")])
def test_a_cut_archive_is_refused(tmp_path, codec, suffix):
    content = random.Random(1).randbytes(300_000)
    data = codec.compress(tar_bytes({"a": content}))
    assert read(tmp_path, data, f"a.tar.{suffix}") == {"a": content}
    with pytest.raises(BadArchive):
        read(tmp_path, data[:150_000], f"a.tar.{suffix}")


def test_bzip2_reads_joined_streams_and_refuses_damage(tmp_path):
    content = random.Random(1).randbytes(300_000)
    (path := tmp_path / "a.bz2").write_bytes(data := bz2.compress(content, 1) * 2)
    assert b"".join(bzip2_chunks(path, 2)) == content * 2
    for damaged in (data[:-9], data[:500] + b"????" + data[504:], b"no bzip2"):
        path.write_bytes(damaged)
        with pytest.raises(BadArchive, match="damaged"):
            list(bzip2_chunks(path, 2))


def test_a_bzip2_file_that_is_left_half_read_does_not_spoil_the_exit(tmp_path):
    (path := tmp_path / "a.bz2").write_bytes(bz2.compress(random.Random(1).randbytes(3_000_000), 1))
    script = "import sys; from envkiln.base.archives.bzip2 import *; next(kept := bzip2_chunks(Path(sys.argv[1]), 4))"
    done = subprocess.run([sys.executable, "-c", script, path], capture_output=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, b"")


@pytest.mark.parametrize("suffix", ["xz", "gz"])
def test_some_files_are_picked_from_a_deb_and_the_blocks_of_the_others_are_not_decoded(tmp_path, suffix):
    tar = tar_bytes({"first": b"1", "lib/large.a": random.Random(1).randbytes(1_000_000), "last": b"2" * 200_000})
    packed = bytearray(gzip.compress(tar))
    if suffix == "xz":
        with xz.open(stream := io.BytesIO(), "wb", preset=0) as writer:
            for start in range(0, len(tar), 100_000):
                writer.write(tar[start : start + 100_000])
                writer.change_block()
        packed = bytearray(stream.getvalue())
        packed[550_000] ^= 1
    members = {"debian-binary": b"2.0", f"data.tar.{suffix}": packed}
    parts = (
        b"%-48s%-10d`\n%s" % (name.encode(), len(data), data + bytes(len(data) % 2)) for name, data in members.items()
    )
    (deb := tmp_path / "a.deb").write_bytes(b"!<arch>\n" + b"".join(parts))
    with Spool(tmp_path) as spool:
        tree = pick_from_deb(deb, lambda path: not path.endswith(".a"), spool)
        assert {path: entry.read() for path, entry in tree.items() if entry.size} == {
            "first": b"1",
            "last": b"2" * 200_000,
        }
        if suffix == "xz":
            with pytest.raises(BadArchive, match="damaged"):
                pick_from_deb(deb, lambda _: True, spool)


def test_layers_stack_as_a_runtime_stacks_them():
    x = file(b"x")
    lower = {"gone/a": x, "emptied/a": x, "swapped/a": x, "kept/a": x}
    upper = {".wh.gone": x, "emptied/.wh..wh..opq": x, "emptied/b": x, "swapped": link("kept"), "kept/b": x}
    assert sorted(stacked([lower, upper])) == ["emptied", "emptied/b", "kept", "kept/a", "kept/b", "swapped"]


def test_files_land_behind_the_systems_links_and_keep_its_folders():
    system = {
        "bin": link("usr/bin"),
        "usr": FOLDER,
        "usr/bin": FOLDER,
        "tmp": Entry("folder", 0o1777),
        "loop": link("loop"),
    }
    tree = through_links({"bin/tool": file(b""), "tmp/x": file(b""), "loop/y": file(b"")}, system)
    assert "usr/bin/tool" in tree
    assert "bin" not in tree
    assert tree["tmp"].mode == 0o1777
