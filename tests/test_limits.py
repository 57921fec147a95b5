"""Runaway input is refused with the limit that it breaks, and input just under a limit is read."""

import json
import struct
import tarfile
import zlib
from contextlib import suppress
from subprocess import TimeoutExpired

import pytest

from envkiln.image.layout import Layout
from envkiln.image.oci import INDEX, descriptor, digest_of, index_of
from support.images import blob_of, image_of, tar_of


def answer(workspace, *words, status=2, seconds=20):
    """The deadline only ends a command that would never answer."""
    process = workspace.start(*words)
    with suppress(TimeoutExpired):
        stdout, stderr = process.communicate(timeout=seconds)
        assert process.returncode == status and "Traceback" not in stderr, stderr[-2000:]
        return stderr if status else stdout
    process.kill()
    process.communicate()
    pytest.fail(f"no answer in {seconds} s")


def chain(length, order=list):
    lines = [f"  e{number}: {{extends: e{number - 1}}}" for number in range(1, length + 1)]
    return "\n".join(["environments:", *order(["  e0: {python: 3.12}", *lines])])


def nested_aliases():
    levels = (f"x-{n}: &w{n} {'{when: [' * 15}*w{n - 1}{']}' * 15}" for n in range(1, 100))
    return "\n".join(["x-0: &w0 {}", *levels, "environments: {a: {python: 3.12, when: [*w99]}}"])


def versions(count):
    return f"[{', '.join(f'3.{number}' for number in range(count))}]"


MATRICES = {
    "extends": (chain(400), "more than 20 environments"),
    "extends, children first": (chain(400, reversed), "more than 20 environments"),
    "nested aliases": (nested_aliases(), "more than 40 deep"),
    "a long aliased text": (
        f"x-a: &a {'x' * 500_000}\nenvironments: {{a: {{python: 3.12, run: [{'*a,' * 1000}]}}}}",
        "20,000,000 characters",
    ),
    "repeated entries": (
        f"environments: {{a: {{python: {versions(90)}, jax: {versions(90)}, include: [{'{},' * 9000}]}}}}",
        "more than 200,000 times",
    ),
}


@pytest.mark.parametrize(("text", "said"), MATRICES.values(), ids=MATRICES)
def test_a_runaway_matrix_is_refused(workspace, text, said):
    workspace.write("matrix.yaml", text)
    assert said in answer(workspace, "list")


def test_a_matrix_at_the_limits_is_read(workspace):
    axes = ", ".join(f"{axis}: {versions(500)}" for axis in ("cuda", "jax", "pytorch", "tensorflow"))
    only = "{python: 3.12, cuda: none, jax: none, pytorch: none, tensorflow: none}"
    workspace.write(
        "matrix.yaml",
        f"{chain(20)}\n  wide: {{{axes}, exclude: [{{}}], include: [{only}]}}",
    )
    assert len(json.loads(answer(workspace, "list", "--json", status=0))) == 22


@pytest.mark.parametrize(
    ("count", "option", "said"),
    [(1500, "x", "more than 50 deep"), (45, '["${{ a }}", "${{ a }}"]', "more than 1,000,000 characters")],
    ids=["deep", "doubling"],
)
def test_runaway_features_are_refused(workspace, count, option, said):
    for number in range(count):
        workspace.write(
            f"features/f{number}.yaml", f"options: {{a: x}}\nfeatures: [{{f{number + 1}: {{a: {option}}}}}]"
        )
    workspace.write(f"features/f{count}.yaml", "options: {a: x}")
    workspace.write("matrix.yaml", "environments: {a: {python: 3.12, features: [f0]}}")
    assert said in answer(workspace, "list")


@pytest.mark.slow
def test_sources_that_are_each_built_against_all_before_them_are_locked(made_up):
    made_up.write("code/file", "")
    keys = "path: code, builder: checkout, prefix: /code"
    lines = (f"  s{n}: {{{keys}, against: [{', '.join(f's{other}' for other in range(n))}]}}" for n in range(32))
    made_up.extend("\n".join(["sources:", *lines]))
    answer(made_up, "lock", status=0)
    assert len(json.loads(made_up.lock_file.read_text())["sources"]) == 32


def test_a_runaway_lock_is_refused(made_up):
    path = made_up.write("locks/fake/py3.12-cpu.amd64.json", "[" * 100_000)
    assert "not valid JSON" in answer(made_up, "lock")
    with path.open("wb") as file:
        file.truncate(300_000_000)
    assert "over 20 MB" in answer(made_up, "lock")
    assert "over 250 MB" in answer(made_up, "diff", path.rename(made_up.path / "release.json"))


def layout_of(workspace, layers):
    Layout(workspace.path / "theirs").put("theirs", image_of(layers))
    return workspace.path / "theirs"


@pytest.mark.parametrize(("depth", "width", "status"), [(2000, 1, 2), (15, 6, 0)], ids=["deep", "repeating"])
def test_nested_indexes_are_read_once_or_refused(made_up, depth, width, status):
    layout = Layout(made_up.path / "base")
    (top,) = json.loads((layout.path / "index.json").read_text())["manifests"]
    listed = {key: top[key] for key in ("mediaType", "digest", "size")}
    for _ in range(depth):
        layout.blob(digest_of(index := index_of([listed] * width))).write_bytes(index)
        listed = descriptor(INDEX, index)
    (layout.path / "index.json").write_bytes(index_of([listed | {"annotations": top["annotations"]}]))
    assert ("nested more than 16 deep" if status else "fake") in answer(made_up, "lock", status=status)


def test_an_image_with_a_runaway_layer_count_or_path_is_refused(workspace):
    layout = layout_of(workspace, [blob_of(workspace.path, tar_of(("a", b"")))] * 1001)
    assert "1,001 layers" in answer(workspace, "audit", layout)
    layout = layout_of(workspace, [blob_of(workspace.path, tar_of(("a/" * 20_000 + "b", b"")))])
    assert "more than 4,096 characters" in answer(workspace, "audit", layout)


def test_a_wheel_is_refused_by_the_count_that_it_states(made_up, repository):
    data = (path := repository.wheel("many")).read_bytes()
    size, offset = struct.unpack("<II", data[-10:-2])
    record = struct.pack("<4sQHHIIQQQQ", b"PK\6\6", 44, 45, 45, 0, 0, 3_000_000, 3_000_000, size, offset)
    locator = struct.pack("<4sIQI", b"PK\6\7", 0, len(data) - 22, 1)
    repository.publish("many", path.name, data[:-22] + record + locator + data[-22:])
    made_up.extend("pip: [many]")
    assert f"{path.name}: an archive or a layer has more than 1,000,000 entries" in answer(made_up, "build")


def empty_files(folder, count):
    header = bytearray(tarfile.TarInfo(f"{folder}/0000000").tobuf())
    start, rest = len(folder) + 1, sum(header) - sum(header[148:156]) + 8 * 32 - 7 * ord("0")
    for number in range(count):
        header[start : start + 7] = name = b"%07d" % number
        header[148:156] = b"%06o\0 " % (rest + sum(name))
        yield bytes(header)


@pytest.mark.slow
@pytest.mark.parametrize(("layers", "said"), [(1, "more than 1,000,000 entries"), (4, "more than 2,000,000 entries")])
def test_an_image_with_three_million_entries_is_refused(workspace, layers, said):
    tars = (b"".join(empty_files(f"data{number}", 3_000_000 // layers)) for number in range(layers))
    blobs = [blob_of(workspace.path, tar, lambda data: zlib.compress(data, 1, wbits=31)) for tar in tars]
    assert said in answer(workspace, "audit", layout_of(workspace, blobs), seconds=600)
