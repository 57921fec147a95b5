"""Edition 2's package layers, against edition 1's maker, which unpacks everything and is the reference."""

import base64
import bz2
import gzip
import hashlib
import io
import json
import random
import struct
import subprocess
import tarfile
import zipfile
import zlib
from functools import partial

import pytest
import zstandard
from hypothesis import given, settings
from hypothesis import strategies as some
from isal import isal_zlib

from envkiln.base.archives.entry import EPOCH, file
from envkiln.base.archives.untar import Member
from envkiln.base.errors import EnvkilnError
from envkiln.base.platforms import AMD64
from envkiln.base.progress import Reporter
from envkiln.install.shipped_bytecode import ShippedBytecode
from envkiln.judge.audit.evidence.scan import scan_layer
from envkiln.judge.audit.evidence.scan_passing import PassingScan
from envkiln.layers.job import Watchers
from envkiln.layers.provider import LayerProvider
from envkiln.model.editions import editions
from envkiln.model.lock import CondaPackage, PyPIPackage
from envkiln.plan.recipes import PackageLayer, Python, StreamedPackageLayer
from envkiln.store.cache import Cache
from envkiln.store.fetch.fetcher import Fetcher
from support.packages import symlink, tar_bytes

PYTHON = Python("3.12", "/opt/conda/bin/python", "/opt/conda", "lib/python3.12/site-packages")
SITE = "opt/conda/lib/python3.12/site-packages"
PLACEHOLDER = "/build/" + "placehold_" * 9
LARGE = b"".join(b"%d," % number for number in range(60_000))


class Bench:
    def __init__(self, folder):
        self.folder, self.count, self.archives = folder, 0, {}

    def wheel(self, files, name="one", damage=lambda data: data):
        """A value is bytes, or those and what `ZipFile` needs to write them."""
        info = f"{name}-1.dist-info"
        own = {f"{info}/WHEEL": b"Wheel-Version: 1.0\nRoot-Is-Purelib: true\n", f"{info}/RECORD": b""}
        listed = list(files.items()) if isinstance(files, dict) else files
        with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
            for path, value in [*listed, *((path, data) for path, data in own.items() if path not in dict(listed))]:
                data, *how = value if isinstance(value, tuple) else (value, zipfile.ZIP_DEFLATED, 6, False)
                archive.compression, archive.compresslevel, is_zip64 = how
                with archive.open(path, "w", force_zip64=is_zip64) as member:
                    member.write(data)
        pin = self._pinned(damage(buffer.getvalue()))
        return PyPIPackage.model_construct(name=name, version="1", file=f"{name}-1-py3-none-any.whl", **pin)

    def conda(self, files, name="one", listed=None, unlisted=(), is_old=False, **record):
        paths = [{"_path": path, "path_type": "hardlink", **(listed or {}).get(path, {})} for path in files]
        paths = [path for path in paths if path["_path"] not in unlisted and not path["_path"].startswith("info/")]
        info = {"info/paths.json": json.dumps({"paths": paths})}
        if is_old:
            data = bz2.compress(tar_bytes(files | info), 1)
        else:
            with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
                for part, content in (("pkg", files), ("info", info)):
                    archive.writestr(f"{part}-{name}.tar.zst", zstandard.compress(tar_bytes(content)))
            data = buffer.getvalue()
        place = {"channel": "made-up", "subdir": "noarch", "suffix": ".tar.bz2" if is_old else ".conda"}
        return CondaPackage(name=name, version="1", build="0", build_number=0, **place, **record, **self._pinned(data))

    def layer(self, packages, kind=StreamedPackageLayer, jobs=2, compression="gzip", watchers=Watchers()):  # noqa: B008
        self.count += 1
        cache = Cache(self.folder / f"cache{self.count}")
        for package in packages:
            cache.ensure("downloads", package.sha256, partial(self._supply, package))
        provider = LayerProvider(cache, Fetcher(cache, Reporter()), Reporter(), AMD64, compression, jobs)
        provider.watchers = watchers
        return provider.layer(kind("it", editions()[2], tuple(packages), PYTHON))

    def agreed(self, *packages):
        """The files, once both makers are seen to give the same."""
        scans = []
        passing = Watchers(lambda _: PassingScan(lambda _, scan: scans.append(scan), holds_only_packages=True))
        streamed, whole = self.layer(packages, watchers=passing), self.layer(packages, PackageLayer)
        found = files_of(streamed.blob)
        assert found == files_of(whole.blob)
        assert (streamed.notes, _but_records(streamed.claims)) == (whole.notes, _but_records(whole.claims))
        assert list(streamed.claims) == list(whole.claims)
        assert [list(scan.items()) for scan in scans] == [list(scan_layer(streamed.blob).items())]
        return found

    def _pinned(self, data):
        self.archives[sha256 := hashlib.sha256(data).hexdigest()] = data
        return {"sha256": sha256, "size": len(data)}

    def _supply(self, package, to):
        to.write_bytes(self.archives[package.sha256])


def _but_records(claims):
    return {name: {path: one for path, one in paths.items() if "-meta/" not in path} for name, paths in claims.items()}


def files_of(blob):
    """By zlib and tarfile, which share no code with the writer."""
    plain, found = gzip.decompress(packed := blob.path.read_bytes()), {}
    assert [blob.digest, blob.diff_id] == [f"sha256:{hashlib.sha256(data).hexdigest()}" for data in (packed, plain)]
    with tarfile.open(fileobj=io.BytesIO(plain)) as archive:
        for member in archive:
            assert member.name not in found and member.name.rpartition("/")[0] in (*found, "")
            data = archive.extractfile(member).read() if member.isreg() or member.islnk() else member.linkname
            found[member.name] = member.mode, json.loads(data)["files"] if "-meta/" in member.name else data
    return found


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path)


@some.composite
def contents(draw):
    rng = random.Random(draw(some.integers(0, 99)))
    size = draw(some.sampled_from([0, 1, 511, 512, 63_999, 64_000, 200_000, (1 << 20) + 1]))
    return rng.randbytes(size) if draw(some.booleans()) else (rng.randbytes(37) * (size // 37 + 1))[:size]


METHODS = [(zipfile.ZIP_STORED, None), (zipfile.ZIP_LZMA, None), *((zipfile.ZIP_DEFLATED, n) for n in (0, 1, 6, 9))]
members = some.builds(
    lambda data, how, wide: (data, *how, wide), contents(), some.sampled_from(METHODS), some.booleans()
)
trees = some.sampled_from([["a", "b/c"], ["a/x", "a/y/z"], ["a/y", "b"], ["b/c", "é" * 70]])


@settings(max_examples=25)
@given(some.lists(some.tuples(trees, members, members), min_size=1, max_size=3))
def test_wheels_of_any_make_give_what_unpacking_gives(tmp_path_factory, wheels):
    bench = Bench(tmp_path_factory.mktemp("wheels"))
    made = [bench.wheel(dict(zip(paths, two, strict=True)), f"w{n}") for n, (paths, *two) in enumerate(wheels)]
    assert bench.agreed(*made)[f"{SITE}/{wheels[-1][0][0]}"] == (0o644, wheels[-1][1][0])


def test_a_large_members_deflate_stream_is_in_the_layer_and_gnu_tar_reads_it(bench):
    blob = bench.layer([bench.wheel({"large": LARGE, "small": b"1"})]).blob
    assert zlib.compress(LARGE, 6, -15) in blob.path.read_bytes()
    assert subprocess.check_output(["tar", "-xzOf", blob.path, f"{SITE}/large"]) == LARGE


@pytest.mark.parametrize("compression", ["gzip", "zstd"])
def test_the_digest_does_not_depend_on_the_cores(bench, compression):
    packages = [bench.conda({"big": LARGE * 40}, is_old=True), bench.wheel({"a": LARGE, "b": b"1"}, "two")]
    blobs = [bench.layer(packages, jobs=jobs, compression=compression).blob for jobs in (1, 8)]
    assert blobs[0].digest == blobs[1].digest
    assert scan_layer(blobs[0])[f"/{SITE}/a"].size == len(LARGE)


@pytest.mark.filterwarnings("ignore:Duplicate name")
def test_of_two_files_at_one_path_of_a_wheel_the_later_is_meant(bench):
    files = {
        "one-1.dist-info/entry_points.txt": b"[console_scripts]\ntool = one:main\n",
        "one-1.data/scripts/tool": b"#!python\n" + LARGE,
        "one-1.dist-info/INSTALLER": b"another",
    }
    found = bench.agreed(bench.wheel([("a", LARGE), ("a", b"2"), *files.items()]))
    assert (found[f"{SITE}/a"][1], found["opt/conda/bin/tool"][1]) == (b"2", b"#!/opt/conda/bin/python\n" + LARGE)


def test_a_very_large_files_line_in_the_record_is_right(bench):
    data = LARGE * 50
    line = f"huge,sha256={base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode()[:-1]},{len(data)}\n".encode()
    for stated in (line, b"huge,,\n"):
        found = bench.agreed(bench.wheel({"huge": data, "one-1.dist-info/RECORD": stated}))
        assert line in found[f"{SITE}/one-1.dist-info/RECORD"][1]


def stating(offset, change):
    """Changes a number in the first member's entry of the zip's directory."""

    def damage(data):
        at = data.index(b"PK\1\2") + offset
        return data[:at] + struct.pack("<I", change(struct.unpack_from("<I", data, at)[0])) + data[at + 4 :]

    return damage


@pytest.mark.parametrize("method", [zipfile.ZIP_DEFLATED, zipfile.ZIP_STORED])
@pytest.mark.parametrize(
    "damage",
    [
        pytest.param(lambda data: data[:9000] + bytes([data[9000] ^ 4]) + data[9001:], id="a flipped bit"),
        pytest.param(lambda data: data[: len(data) // 2], id="half a file"),
        pytest.param(stating(16, lambda crc: crc ^ 1), id="another checksum"),
        pytest.param(stating(20, lambda size: size - 100), id="a member cut short"),
        pytest.param(stating(24, lambda size: size - 1), id="more than it says"),
        pytest.param(stating(24, lambda size: size + 1), id="less than it says"),
        pytest.param(stating(42, lambda offset: offset + 7), id="another place"),
        pytest.param(stating(8, lambda flags: flags | 1), id="encrypted"),
    ],
)
def test_a_damaged_or_lying_member_is_named(bench, damage, method):
    wheel = bench.wheel({"large": (LARGE, method, 6, False)}, damage=damage)
    with pytest.raises(EnvkilnError, match=r"one-1-py3-none-any.whl .*(damaged|not a valid)"):
        bench.layer([wheel])
    assert not list(bench.folder.glob("cache*/layers/*/blob"))


def test_a_deflate_stream_that_only_lenient_decoders_take_is_refused(bench):
    """Its one block has two codes of two bits, for `a` and for the end, and leaves the other two unused."""
    order = (16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15)
    bits = "1" + "01" + "0" * 10 + "1111" + "".join("100" if length in (0, 2) else "000" for length in order)
    bits += "".join("1" if symbol in (97, 256) else "0" for symbol in range(258)) + "00" * 70_000 + "01"
    stream = int(bits[::-1], 2).to_bytes((len(bits) + 7) // 8, "little")
    assert isal_zlib.decompress(stream, -15) == b"a" * 70_000

    def as_deflated(data):
        for offset, value in ((8, zipfile.ZIP_DEFLATED << 16), (16, zlib.crc32(b"a" * 70_000)), (24, 70_000)):
            data = stating(offset, lambda _, value=value: value)(data)
        return data

    with pytest.raises(EnvkilnError, match=r"damaged large .*invalid literal"):
        bench.layer([bench.wheel({"large": (stream, zipfile.ZIP_STORED, None, False)}, damage=as_deflated)])


def hard_link(target):
    (info := symlink(target)).type = tarfile.LNKTYPE
    return info


@pytest.mark.parametrize("is_old", [False, True])
def test_a_conda_package_gives_what_unpacking_gives(bench, is_old):
    string = f"{PLACEHOLDER}/lib:{PLACEHOLDER}/x".encode()
    # One string lies across the end of each chunk that could be meant.
    binary = b"".join(bytes((1 << 16) - len(string)) + string for _ in range(40))[50:] + b"\0"
    files = {
        "lib/binary": binary,
        "bin/text": f"#!{PLACEHOLDER}/bin/python",
        "share/dropped": LARGE,
        "share/large": LARGE * 9,
        "share/same": hard_link("share/large"),
        "share/survivor": hard_link("share/dropped"),
        "share/link": symlink("large"),
        "etc/conda/activate.d/one.sh": "export A=1",
        "lib/__pycache__/old.cpython-312.pyc": "dated otherwise",
    }
    listed = {path: {"prefix_placeholder": PLACEHOLDER, "file_mode": path[4:]} for path in ("lib/binary", "bin/text")}
    package = bench.conda(files, listed=listed, unlisted=["share/dropped"], is_old=is_old)
    found = bench.agreed(package)
    assert found["opt/conda/lib/binary"][1].count(b"/opt/conda/lib:/opt/conda/x\0") == 40
    assert found["opt/conda/share/survivor"][1] == LARGE
    with tarfile.open(bench.layer([package]).blob.path) as archive:
        assert archive.getmember("opt/conda/share/same").islnk()
        for path in json.load(archive.extractfile("opt/conda/conda-meta/one-1-0.json"))["paths_data"]["paths"]:
            data = found[f"opt/conda/{path['_path']}"][1]
            assert path["path_type"] == "softlink" or path["sha256_in_prefix"] == hashlib.sha256(data).hexdigest()


def test_a_package_for_any_python_and_a_wheel_over_it(bench):
    link = json.dumps({"noarch": {"entry_points": ["tool = one:main"]}})
    files = {"site-packages/a": "conda's", "python-scripts/tool": "loses", "info/link.json": link}
    found = bench.agreed(bench.conda(files, noarch="python"), bench.wheel({"a": b"the wheel's"}, "two"))
    assert found[f"{SITE}/a"][1] == b"the wheel's"
    assert b"from one import main" in found["opt/conda/bin/tool"][1]


@pytest.mark.parametrize(
    "files", [{"a": symlink("/etc"), "a/passwd": "x"}, {"a/passwd": "x", "a": symlink("/etc")}, {"a/.wh.b": ""}]
)
def test_a_package_cannot_write_through_a_link_or_delete(bench, files):
    with pytest.raises(EnvkilnError, match=r"escapes|two different entries|marks a deleted file"):
        bench.layer([bench.conda(files)])


@pytest.mark.parametrize(
    ("stated", "taken"),
    [((0, 77, 5), (0, EPOCH, 5)), ((0, 76, 5), None), ((0, 77, 4), None), ((3, 1, 2), (3, 1, 2)), ((1, 1, 2), None)],
)
def test_shipped_bytecode_is_taken_only_if_python_would_have(stated, taken):
    shipped = ShippedBytecode("3.12")
    shipped.see(
        Member(
            "lib/python3.12/__pycache__/b.cpython-312.pyc", file(struct.pack("<4sIIIc", b"mark", *stated, b"c")), b"0"
        )
    )
    shipped.see(Member("lib/python3.12/b.py", file(b"x = 1"), b"%o" % 77))
    assert shipped.take("lib/python3.12/b.py") == (taken and struct.pack("<4sIIIc", b"mark", *taken, b"c"))
