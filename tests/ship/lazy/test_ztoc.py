import gzip
import io
import random
import tarfile
import zlib
from dataclasses import replace
from itertools import pairwise

import deflate
import pytest

from envkiln import EnvkilnError
from envkiln.image.oci import LAYER, Blob, digest_of
from envkiln.ship.lazy.ztoc import NotForLazyLoading, write_ztoc
from support.soci import LazyLayer


def member(name, kind=tarfile.REGTYPE, data=b"", **fields):
    info = tarfile.TarInfo(name)
    info.type, info.size = kind, len(data)
    for field, value in fields.items():
        setattr(info, field, value)
    return info, data


def tar_of(*members):
    with tarfile.open(fileobj=(stream := io.BytesIO()), mode="w", format=tarfile.PAX_FORMAT) as archive:
        for info, data in members:
            archive.addfile(info, io.BytesIO(data))
    return stream.getvalue()


def blob_of(folder, packed):
    (path := folder / "layer").write_bytes(packed)
    return Blob(path, f"{LAYER}+gzip", digest_of(packed), len(packed), "")


def indexed(folder, packed, reads=None):
    write_ztoc(blob_of(folder, packed), reads, folder / "ztoc", lambda _: None)
    return LazyLayer((folder / "ztoc").read_bytes(), packed)


def like_code(rng, size):
    """It refers far back, so a wrong window shows."""
    words = [rng.randbytes(rng.randint(20, 60)) for _ in range(400)]
    return b"".join(word + rng.randbytes(20) for word in rng.choices(words, k=size // 40))[:size]


def flushed(data):
    packer = zlib.compressobj(1, wbits=31)
    pieces = (packer.compress(data[at : at + 70_000]) for at in range(0, len(data), 70_000))
    return b"".join(piece + packer.flush(zlib.Z_SYNC_FLUSH) for piece in pieces) + packer.flush()


PACKERS = [lambda data: gzip.compress(data, 1), lambda data: gzip.compress(data, 0), deflate.gzip_compress, flushed]


@pytest.mark.parametrize("seed", range(8))
def test_every_file_is_read_back_whatever_the_members_and_the_reads(tmp_path, seed):
    rng = random.Random(seed)
    makers = [like_code, like_code, lambda rng, size: rng.randbytes(size), lambda _, size: bytes(size)]
    files = {f"f{n}": rng.choice(makers)(rng, rng.choice([0, 1, 512, 70_000, 1_500_000])) for n in range(12)}
    tar = tar_of(*(member(name, data=data) for name, data in files.items()))
    cuts = sorted([0, len(tar), *rng.choices([0, len(tar), *rng.sample(range(len(tar)), 4)], k=seed)])
    packed = b"".join(rng.choice(PACKERS)(tar[start:end]) for start, end in pairwise(cuts))
    reads = {f"/{name}": [(at := rng.randrange(1_500_000), at + 4096)] for name in files} if seed % 4 else None
    layer = indexed(tmp_path, packed, reads)
    assert {name: layer.read(name) for name in layer.entries} == files


def test_names_modes_owners_and_dates_are_those_of_the_headers(tmp_path):
    long = "./d/" + "é" * 90 + "\udcff"
    layer = indexed(
        tmp_path,
        gzip.compress(
            tar_of(
                member(".", tarfile.DIRTYPE),
                member("./d", tarfile.DIRTYPE, mode=0o1777, mtime=1577836800),
                member(long, data=b"x", mode=0o4755, uid=4_000_000_000, gid=7, mtime=1.5),
                member("./d/soft", tarfile.SYMTYPE, linkname="../elsewhere"),
                member("./d/hard", tarfile.LNKTYPE, linkname=long),
            )
        ),
    )
    assert layer.described("./d") == ("dir", "", 0o1777, 0, 0, "2020-01-01T00:00:00Z")
    assert layer.described(long) == ("reg", "", 0o4755, 4_000_000_000, 7, "1970-01-01T00:00:01.5Z")
    assert [layer.described(f"./d/{name}")[:2] for name in ("soft", "hard")] == [
        ("symlink", "../elsewhere"),
        ("hardlink", long),
    ]


def test_what_a_start_reads_is_cheap_and_the_rest_costs_few_checkpoints(tmp_path):
    library = like_code(random.Random(1), 24_000_000)
    packed, pages = gzip.compress(tar_of(member("lib.so", data=library)), 1), [3_000_000, 17_000_000]
    blind, tuned = indexed(tmp_path, packed), indexed(tmp_path, packed, {"/lib.so": [(at, at + 4096) for at in pages]})
    for layer in (blind, tuned):
        assert all(layer.read("lib.so", at, at + 4096) == library[at : at + 4096] for at in pages)
    assert tuned.fetched < 1_000_000 < 2_000_000 < blind.fetched
    assert len(indexed(tmp_path, packed, {}).checkpoints) == 1
    assert tuned.read("lib.so") == library


@pytest.mark.parametrize(
    ("members", "cause"),
    [
        ([member("lib/libx.so")], "not its folder"),
        ([member("lib", tarfile.SYMTYPE, linkname="usr/lib"), member("lib/libx.so")], "not its folder"),
        ([member("a"), member("./a")], "twice"),
        ([member("a", tarfile.LNKTYPE, linkname="of-a-lower-layer")], "hard link"),
        ([member("null", tarfile.CHRTYPE)], "special file"),
        ([member("ping", pax_headers={"SCHILY.xattr.security.capability": "x"})], "extended attributes"),
        ([member("old", mtime=-5)], "date"),
    ],
)
def test_a_layer_whose_mount_could_differ_from_a_pull_is_left_to_be_pulled(tmp_path, members, cause):
    with pytest.raises(NotForLazyLoading, match=cause):
        indexed(tmp_path, gzip.compress(tar_of(*members)))


def test_a_damaged_layer_gets_no_table(tmp_path):
    packed = gzip.compress(tar_of(member("a", data=like_code(random.Random(2), 300_000))))
    for damaged in (packed[:-20], packed[:5000] + b"????" + packed[5004:], b"no gzip"):
        with pytest.raises(EnvkilnError, match="can't be indexed"):
            indexed(tmp_path, damaged)
    with pytest.raises(EnvkilnError, match="don't match its digest"):
        write_ztoc(replace(blob_of(tmp_path, packed), digest=digest_of(b"")), None, tmp_path / "ztoc", lambda _: None)
