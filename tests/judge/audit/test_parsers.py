import json
import os
import re
import subprocess
import tarfile
from contextlib import nullcontext, suppress
from dataclasses import replace

import pytest
import zstandard
from hypothesis import given, settings
from hypothesis import strategies as st

from envkiln.base.archives.entry import BadArchive
from envkiln.base.archives.untar import read_tar
from envkiln.image import binary
from envkiln.image.elf import BadElf, ElfReader
from envkiln.image.fatbin import FatbinScanner
from envkiln.image.merged_tree import MergedTree
from envkiln.judge.audit.evidence.scan import SCANS, scan_layer, verify_layer
from envkiln.judge.audit.evidence.scanned_file import ScannedFile, parser_for
from support.images import Root, binary_at, blob_of, digest_of, fatbin, tar_of

edits = st.lists(st.tuples(st.integers(0, 20_000), st.integers(0, 255)), min_size=1, max_size=20)
targets = st.lists(st.sampled_from(["35", "80", "90", "90a", "120"]), max_size=4)


def read_elf(data):
    return ElfReader(lambda offset, size: data[offset : offset + size], len(data)).elf()


def edited(data, changes):
    data = bytearray(data)
    for offset, value in changes:
        data[offset % len(data)] = value
    return bytes(data)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("parsers")


@pytest.fixture(scope="module")
def library(folder):
    source = "#include <stdio.h>\nint f(void) { return puts(0); }"
    flags = "-Wl,--enable-new-dtags,-rpath,$ORIGIN:/opt,-z,noseparate-code", "-lm", "-s"
    return Root(folder / "root").library("libf.so.1.0", source, *flags, versions="F_1 { global: f; };")


def test_it_reads_what_readelf_does(library):
    elf = read_elf(library.read_bytes())
    listing = subprocess.check_output(["readelf", "-dV", library], text=True, env={"PATH": "/usr/bin:/bin"})
    assert list(elf.needed) == re.findall(r"Shared library: \[(.*)\]", listing)
    assert sorted(elf.versions_needed["libc.so.6"]) == sorted(re.findall(r"Name: (GLIBC\S+)", listing))
    assert (elf.soname, elf.runpath, elf.versions_defined) == ("libf.so.1", ("$ORIGIN", "/opt"), ("F_1",))


@settings(max_examples=500)
@given(edits, st.integers(0, 8000))
def test_a_damaged_elf_file_is_read_or_refused(library, changes, length):
    data = edited(library.read_bytes(), changes)
    for content in (data, data[: length + 1]):
        with suppress(BadElf):
            result = binary.read_binary(lambda offset, content=content: iter([content[offset:]]), len(content))
            assert SCANS.validate_json(SCANS.dump_json({"/f": ScannedFile(binary=result)}))["/f"].binary == result


@given(st.data())
def test_a_cut_in_what_is_loaded_is_always_noticed(library, data):
    segments = re.findall(r"LOAD +(\S+) \S+ \S+ (\S+)", subprocess.check_output(["readelf", "-lW", library], text=True))
    end = max(int(offset, 16) + int(size, 16) for offset, size in segments)
    with pytest.raises(BadElf):
        read_elf(library.read_bytes()[: data.draw(st.integers(0, end - 1))])


@given(st.lists(st.tuples(st.binary(max_size=40), targets, targets), max_size=4), st.integers(1, 300))
def test_fat_binaries_are_found_however_the_stream_is_cut(parts, step):
    # One inside another's payload is data.
    data = b"".join(gap + fatbin(code, ptx, payload=fatbin([61])) for gap, code, ptx in parts)
    scanner = FatbinScanner()
    for start in range(0, len(data), step):
        scanner.feed(data[start : start + step])
    code, ptx = ({target for part in parts for target in part[index]} for index in (1, 2))
    kernels = scanner.kernels()
    assert (set(kernels.code_targets), set(kernels.ptx_targets)) == (code, ptx) if kernels else not code | ptx


@settings(max_examples=300)
@given(edits, st.integers(0, 400))
def test_a_damaged_fat_binary_does_not_invent_entries(changes, length):
    scanner = FatbinScanner()
    scanner.feed(edited(fatbin([70, 80], [80]) + fatbin([90]), changes)[:length])
    kernels = scanner.kernels()
    assert not kernels or len(kernels.code_targets + kernels.ptx_targets) <= 4


def test_a_fat_binary_outside_its_section_is_data(root):
    data = ",".join(map(str, fatbin([80])))
    assert binary_at(root.library("/libf.so", f"const char code[] = {{{data}}};")).kernels is None


def test_tables_that_were_not_kept_are_read_again(root, tmp_path, monkeypatch):
    path = root.library("/libf.so.1", "const char filler[6 << 20] = {1};", "-lm")
    expected = binary_at(path)
    monkeypatch.setattr(binary, "_HEAD", 0)
    monkeypatch.setattr(binary, "_TAIL", 1)
    scan = scan_layer(blob_of(tmp_path, tar_of(("before", b"x" * 700), ("f", path.read_bytes()), ("after", b"y"))))
    assert scan["/f"].binary == expected and "libm.so.6" in expected.elf.needed and "/after" in scan


@pytest.mark.parametrize("options", [{}, {"compress": zstandard.compress}, {"compress": bytes}])
@given(changes=edits, length=st.integers(0, 20_000))
def test_a_damaged_layer_never_gives_another_result(folder, library, options, changes, length):
    layer = blob_of(folder, tar_of(("lib/f", library.read_bytes()), ("a" * 200, "-> f")), **options)
    whole, data = scan_layer(layer), layer.path.read_bytes()
    for damaged in (edited(data, changes), data[: length % len(data)]):
        layer.path.write_bytes(damaged)
        with suppress(BadArchive):
            assert scan_layer(replace(layer, size=len(damaged))) == whole


json_values = st.recursive(
    st.none() | st.integers() | st.text(max_size=3),
    lambda inner: (
        st.lists(inner)
        | st.dictionaries(st.sampled_from(["name", "version", "files", "paths_data", "paths", "_path"]), inner)
    ),
    max_leaves=8,
)


@pytest.mark.parametrize(
    "path", ["/x.dist-info/METADATA", "/x.dist-info/RECORD", "/conda-meta/x.json", "/etc/ld.so.cache"]
)
@given(
    st.sampled_from([b"", b"Name: ", b"a,sha256=", b"glibc-ld.so.cache1.1"]),
    st.binary(max_size=200) | json_values.map(lambda value: json.dumps(value).encode()),
)
def test_any_record_can_be_stored(path, start, rest):
    scan = {path: parser_for(path)(start + rest)}
    assert SCANS.validate_json(SCANS.dump_json(scan)) == scan


names = st.lists(st.sampled_from(["a", "b", "..", "."]), min_size=1, max_size=3).map("/".join)


@given(st.dictionaries(st.sampled_from(["a", "b", "d/a", "d/b"]), names.map("d/{}".format) | names), names)
def test_links_resolve_as_the_kernel_resolves_them(tmp_path_factory, links, asked):
    top = tmp_path_factory.mktemp("links")
    root = Root(top / "1/2/3/4/5/6/7/8/9")
    root.write("d/file", "")
    for name, target in links.items():
        root.link(name, target)
    scan = {f"{root.path}/{name}": ScannedFile("link", target=target) for name, target in links.items()}
    tree = MergedTree([scan | {f"{root.path}/d/file": ScannedFile()}])
    path = f"{root.path}/d/{asked}"
    assert tree.resolve(path) == (os.path.realpath(path) if os.path.exists(path) else None)


@pytest.mark.parametrize(
    ("upper", "expected"),
    [
        ([("usr/lib/.wh.a", b"")], ["/lib", "/usr/lib/d/b"]),
        ([("usr/.wh.lib", b"")], ["/lib"]),
        ([("usr/lib/c", b""), ("usr/lib/.wh..wh..opq", b"")], ["/lib", "/usr/lib/c"]),
        ([("usr/lib/a", b""), ("usr/lib/.wh.a", b"")], ["/lib", "/usr/lib/a", "/usr/lib/d/b"]),
        ([("usr/lib/d", b"")], ["/lib", "/usr/lib/a", "/usr/lib/d"]),
        ([("lib/c", b"")], ["/lib", "/usr/lib/a", "/usr/lib/c", "/usr/lib/d/b"]),
        ([("lib", None), ("lib/.wh..wh..opq", b""), ("lib/c", b"")], ["/lib/c", "/usr/lib/a", "/usr/lib/d/b"]),
        ([("../../c", "=> usr/lib/a")], ["/c", "/lib", "/usr/lib/a", "/usr/lib/d/b"]),
    ],
)
def test_layers_stack(tmp_path, upper, expected):
    lower = tar_of(("lib", "-> usr/lib"), ("./usr/lib/a", b""), ("usr/lib/d/b", b""))
    assert list(MergedTree(scan_layer(blob_of(tmp_path, tar)) for tar in (lower, tar_of(*upper))).files) == expected


def member_of(name, kind=tarfile.REGTYPE, **fields):
    member = tarfile.TarInfo(name)
    member.type = kind
    for field, value in fields.items():
        setattr(member, field, value)
    return member.tobuf(tarfile.GNU_FORMAT, errors="surrogateescape")


def with_signed_checksum(header):
    return header[:148] + b"%06o\0 " % tarfile.calc_chksums(header)[1] + header[156:]


@pytest.mark.parametrize(
    ("tar", "expected", "is_built_on"),
    [
        (b"", {}, False),
        (bytes(1024), {}, True),
        (member_of("/a") + member_of("../b"), {"/a": ScannedFile(), "/b": ScannedFile()}, False),
        (member_of("a", tarfile.LNKTYPE, linkname="./b"), {"/a": ScannedFile("hard link", target="/b")}, False),
        (
            member_of("a", tarfile.CHRTYPE) + member_of("b", tarfile.FIFOTYPE),
            dict.fromkeys(["/a", "/b"], ScannedFile()),
            True,
        ),
        (member_of("no-padding", size=3) + b"abc", {"/no-padding": ScannedFile(size=3)}, True),
        (member_of("\udcff"), {"/\\xff": ScannedFile()}, True),
        (member_of("nobodys", uid=-2), {"/nobodys": ScannedFile()}, False),
        (with_signed_checksum(member_of("é")), {"/é": ScannedFile()}, False),
    ],
    ids=range(9),
)
def test_the_audit_reads_odd_layers_of_which_builds_refuse_some(tmp_path, tar, expected, is_built_on):
    layer = blob_of(tmp_path, tar, bytes)
    assert scan_layer(layer) == scan_layer(blob_of(tmp_path, tar, zstandard.compress)) == expected
    with nullcontext() if is_built_on else pytest.raises(BadArchive):
        read_tar(layer.span)


@pytest.mark.parametrize("form", ["--format=gnu", *(f"--sparse-version={one}" for one in ("0.0", "0.1", "1.0"))])
def test_a_sparse_file_has_its_name_and_whole_size(tmp_path, form):
    with (tmp_path / "holes").open("wb") as file:
        # GNU's format needs three blocks to list so many holes.
        for number in range(40):
            os.pwrite(file.fileno(), b"x", number << 16)
    (tmp_path / "after").write_text("abc")
    command = ["tar", "--create", "--sparse", "--format=pax", form, "holes", "after"]
    layer = blob_of(tmp_path, subprocess.check_output(command, cwd=tmp_path), bytes)
    assert scan_layer(layer) == {"/holes": ScannedFile(size=(39 << 16) + 1), "/after": ScannedFile(size=3)}
    with pytest.raises(BadArchive, match="sparse"):
        read_tar(layer.span)


@pytest.mark.parametrize(
    ("tar", "words"),
    [
        (tar_of(("a", b"")) + member_of("hidden"), "after its end"),
        (member_of("a") + b"?" * 512, "damaged"),
        (member_of("never-read.pyc", size=9) + b"abc", "truncated"),
    ],
    ids=range(3),
)
def test_a_layer_with_the_right_digest_may_still_be_no_whole_tar(tmp_path, tar, words):
    with pytest.raises(BadArchive, match=words):
        scan_layer(blob_of(tmp_path, tar))


def test_a_layer_must_have_its_diff_id(tmp_path):
    layer = replace(blob_of(tmp_path, tar_of(("a", b""))), digest="", diff_id=digest_of(b""))
    for read in (scan_layer, verify_layer):
        with pytest.raises(BadArchive, match="doesn't match the digest"):
            read(layer)
