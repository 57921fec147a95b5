"""The command, on an image of a few files. tests/export/test_runtimes.py gives real ones to real runtimes."""

import hashlib
import json
import os
import subprocess
import tarfile
from concurrent.futures import ThreadPoolExecutor

import pytest

from envkiln import EnvkilnError
from envkiln.base.archives.entry import Entry, file, link
from envkiln.base.archives.tar import tar_chunks
from envkiln.image.layout import Layout
from envkiln.image.oci import Image
from envkiln.layers.compress import write_blob
from envkiln.model.release import Release, read_release, write_release
from envkiln.ship.export.formats import format_named, format_names
from envkiln.store.buckets import open_bucket
from envkiln.store.cache import Cache
from envkiln.tools import tool
from support.buckets import BUCKET, gcs_server, s3_server

CELL = "few:py3.12-cpu"
LOWER = {
    "etc/gone": file(b"gone"),
    "etc/shadow": Entry("file", 0o640, b"root:*", gid=42),
    "home/user": Entry("folder", 0o700, uid=1234, gid=1234),
    "tmp": Entry("folder", 0o1777),
    "usr/bin/su": Entry("file", 0o4755, b"su"),
}
UPPER = {"etc/.wh.gone": file(b""), "bin": link("usr/bin"), f"usr/{'long-é' * 30}": file(b"long")}


def put_image(workspace, architecture="amd64", compression="gzip", **settings):
    with ThreadPoolExecutor(1) as pool:
        layers = tuple(
            write_blob(workspace.path / f"{compression}{number}", tar_chunks(tree), compression, 3, pool, 1)
            for number, tree in enumerate([LOWER, UPPER])
        )
    rootfs = {"type": "layers", "diff_ids": [layer.diff_id for layer in layers]}
    image = Image({"os": "linux", "architecture": architecture, "config": settings, "rootfs": rootfs}, layers)
    Layout(workspace.layout).put(CELL, image)
    return image


@pytest.fixture
def few(workspace):
    workspace.write("matrix.yaml", "environments: {few: {python: 3.12, platform: [linux/amd64, linux/arm64]}}")
    put_image(workspace)
    put_image(workspace, "arm64")
    return workspace


def exported(workspace, form, to):
    """Without the cost of starting the command."""
    project = workspace.project
    cells = [project.cell(CELL, "linux/amd64")]
    (result,) = project.export(cells, [form], [str(workspace.path / to)], workspace.path / "build/release.json")
    return result


def unsquashfs(workspace, *words):
    program = tool("mksquashfs", Cache(workspace.cache)).with_name("unsquashfs")
    return subprocess.check_output([program, *words], cwd=workspace.path, text=True, env={"LC_ALL": "C.UTF-8"})


def started_by_rc(workspace, bwrap, *words):
    """As enroot starts a command, with the unpacked /etc and this host's programs."""
    mounts = ["--unshare-user", "--ro-bind", "/", "/", "--ro-bind", workspace.path / "root/etc", "/etc"]
    return subprocess.check_output([bwrap, *mounts, "sh", "/etc/rc", *words], text=True)


@pytest.mark.mirrors
def test_every_format_is_the_same_for_another_umask_date_and_cache(few, tmp_path):
    flags = [f"--format={name}" for name in format_names()]
    first = few.json("export", *flags)
    env = {
        "ENVKILN_CACHE": str(tmp_path / "cache"),
        "ENVKILN_MKSQUASHFS": str(tool("mksquashfs", Cache(few.cache))),
        "SOURCE_DATE_EPOCH": "1",
        "TZ": "Asia/Tokyo",
    }
    second = few.json("export", *flags, "--to", "second", env=env, umask=0o077)
    assert len(first) == 2 * len(flags)
    assert [export["sha256"] for export in first] == [export["sha256"] for export in second]
    for exported in second:
        assert exported["sent"]
        assert hashlib.sha256((few.path / exported["location"]).read_bytes()).hexdigest() == exported["sha256"]
    assert (few.path / "build/export/few_py3.12-cpu_arm64.sqsh").is_file()
    assert len(read_release(few.path / "build/release.json").exports) == 2 * len(first)


@pytest.mark.parametrize(("form", "offset", "compression"), [("sqsh", 0, "gzip"), ("sif", 32768, "zstd")])
@pytest.mark.mirrors
def test_a_squashfs_has_the_images_files_owners_and_modes(few, form, offset, compression):
    put_image(few, compression=compression)
    exported(few, form, f"image.{form}")
    lines = unsquashfs(few, "-lln", "-d", "", "-o", str(offset), f"image.{form}").splitlines()
    listed = {line.split(maxsplit=5)[-1]: " ".join(line.split()[:2]) for line in lines[1:]}
    assert lines[0].startswith("drwxr-xr-x 0/0")
    assert listed["/etc/shadow"] == "-rw-r----- 0/42"
    assert listed["/home/user"] == "drwx------ 1234/1234"
    assert listed["/tmp"] == "drwxrwxrwt 0/0"
    assert listed["/usr/bin/su"] == "-rwsr-xr-x 0/0"
    assert {"/bin -> usr/bin", "/etc/resolv.conf", f"/usr/{'long-é' * 30}"} <= listed.keys()
    assert not [path for path in listed if "gone" in path]
    assert f"Compression {compression}" in unsquashfs(few, "-s", "-o", str(offset), f"image.{form}")


def test_enroots_files_keep_values_as_text(few, bwrap):
    late = "two\nlines ${HOME} $(echo no) 'x'"
    (workdir := few.path / "it's $HERE").mkdir()
    command = ["sh", "-c", 'printf "%s|" "$PWD" "$LATE" "$0"', "a b"]
    put_image(few, Env=["PLAIN=a b $c", "QUOTED='q'", f"LATE={late}"], Cmd=command, WorkingDir=str(workdir))
    done = few.envkiln("export", "--platform=linux/amd64", "--format=sqsh", "--to=image.sqsh", "--allow-audit-errors")
    assert "can't express the value of LATE" in done.stderr
    unsquashfs(few, "-d", "root", "image.sqsh", "etc/rc", "etc/environment", "etc/fstab")
    assert (few.path / "root/etc/environment").read_text() == "PLAIN=a b $c\nQUOTED=\"'q'\"\n"
    assert (few.path / "root/etc/fstab").exists()
    assert started_by_rc(few, bwrap) == f"{workdir}|{late}|a b|"
    assert started_by_rc(few, bwrap, "echo", "a  $b") == "a  $b\n"


def test_pyxis_can_turn_the_entrypoint_off(few, bwrap):
    put_image(few, Entrypoint=["echo", "entered"], Env=["LATE=${kept}"], WorkingDir="/usr")
    few.envkiln("export", "--platform=linux/amd64", "--format=sqsh", "--to=image.sqsh", "--allow-audit-errors")
    unsquashfs(few, "-d", "root", "image.sqsh", "etc")
    assert started_by_rc(few, bwrap, "with", "words") == "entered with words\n"
    (few.path / "root/etc/rc.local").write_text('exec "$@"\n')
    assert started_by_rc(few, bwrap, "sh", "-c", 'echo "$PWD $LATE"') == "/usr ${kept}\n"


def test_an_oci_archive_keeps_the_digest(few):
    entry = exported(few, "oci-archive", "image.tar").entry
    with tarfile.open(few.path / "image.tar") as archive:
        archive.extractall(few.path / "unpacked", filter="data")
    image = Layout(few.path / "unpacked").get(CELL, "linux/amd64")
    assert image.digest == entry.digest == Layout(few.layout).get(CELL, "linux/amd64").digest
    for layer in image.layers:
        assert f"sha256:{hashlib.sha256(layer.path.read_bytes()).hexdigest()}" == layer.digest


@pytest.mark.mirrors
def test_a_file_is_made_again_only_if_it_or_the_image_changed(few, monkeypatch):
    form, written = format_named("sqsh"), []
    write = form.write
    monkeypatch.setattr(form, "write", lambda *arguments: written.append(write(*arguments)))
    assert [exported(few, "sqsh", "image.sqsh").sent for _ in range(2)] == [True, False]
    assert len(written) == 1
    (few.path / "image.sqsh").write_bytes(b"damaged")
    assert exported(few, "sqsh", "image.sqsh").sent
    image = put_image(few, Env=["A=1"])
    assert exported(few, "sqsh", "image.sqsh").sent
    assert [export.digest for export in read_release(few.path / "build/release.json").exports] == [image.digest]
    assert not (few.path / "release.json").exists()


def overwrite_four_bytes(path, at=4):
    """By default gzip's date, which no decompressor checks."""
    with path.open("r+b") as stream:
        stream.seek(at)
        stream.write(b"oops")


@pytest.mark.parametrize("form", format_names())
@pytest.mark.mirrors
def test_a_damaged_layer_is_never_exported(few, form):
    overwrite_four_bytes(put_image(few).layers[-1].path)
    with pytest.raises(EnvkilnError, match=r"the layer \S+ is damaged"):
        exported(few, form, "out")
    assert not list(few.path.glob("out/*")) and not (few.path / "build/release.json").exists()


def test_an_engine_gets_no_image_with_a_damaged_layer(few, tmp_path, monkeypatch):
    overwrite_four_bytes(put_image(few).layers[-1].path)
    (engine := tmp_path / "podman").write_text(f"#!/bin/sh\nexec tar -xC {tmp_path}\n")
    engine.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    with pytest.raises(EnvkilnError, match="is damaged"):
        few.project.load([few.project.cell(CELL, "linux/amd64")], "podman")
    assert not (tmp_path / "manifest.json").exists()


@pytest.mark.parametrize("form", ["docker-archive", "oci-archive"])
def test_a_damaged_archive_is_replaced_even_if_the_manifest_lists_it(few, form):
    entry, path = exported(few, form, "image.tar").entry, few.path / "image.tar"
    assert not exported(few, form, "image.tar").sent
    overwrite_four_bytes(path, at=1540)
    listed = entry.model_copy(update={"sha256": hashlib.sha256(path.read_bytes()).hexdigest()})
    write_release(few.path / "build/release.json", Release(exports=[listed]))
    assert exported(few, form, "image.tar") == (entry, True)
    assert hashlib.sha256(path.read_bytes()).hexdigest() == entry.sha256


@pytest.mark.mirrors
def test_a_failed_export_leaves_the_old_file(few):
    old = exported(few, "sqsh", "image.sqsh").entry.sha256
    put_image(few, Env=["A=1"])
    words = ("export", "--platform=linux/amd64", "--format=sqsh", "--to=image.sqsh")
    assert "false failed" in few.envkiln(*words, env={"ENVKILN_MKSQUASHFS": "false"}, status=1).stderr
    assert hashlib.sha256((few.path / "image.sqsh").read_bytes()).hexdigest() == old


def test_a_folder_lists_nothing_of_one_whose_name_starts_alike(few):
    folders = [few.path / "out", few.path / "out2"]
    few.project.export(few.project.cells()[:1], ["oci-archive"], list(map(str, folders)), few.path / "release.json")
    assert [len(read_release(folder / "release.json").exports) for folder in folders] == [1, 1]


@pytest.mark.mirrors
def test_jobs_that_share_a_bucket_add_to_its_manifest_and_skip_what_is_there(few, monkeypatch, tmp_path):
    addresses = [f"{scheme}://{BUCKET}/v1" for scheme in ("s3", "gs")]
    words = ["export", "--format=sqsh", "--to=local", *(f"--to={address}" for address in addresses)]
    with s3_server() as s3, gcs_server() as gcs:
        for name, value in (s3 | gcs).items():
            monkeypatch.setenv(name, value)
        assert all(export["sent"] for export in few.json(*words, "--platform=linux/amd64", "--release=one.json"))
        assert all(export["sent"] for export in few.json(*words, "--platform=linux/arm64", "--release=two.json"))
        again = few.json(*words, "--release=three.json", env={"ENVKILN_MKSQUASHFS": "false"})
        assert [export["sent"] for export in again] == [False] * 6
        for bucket in map(open_bucket, addresses):
            assert bucket.download("release.json", tmp_path / "release.json")
            listed = read_release(tmp_path / "release.json").exports
            assert [export.platform for export in listed] == ["linux/amd64", "linux/arm64"]
            for exported in listed:
                name = exported.location.removeprefix(bucket.location(""))
                assert bucket.download(name, tmp_path / name)
                assert (tmp_path / name).read_bytes() == (few.path / "local" / name).read_bytes()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "no format was given"),
        (["--format=sif", "--to=image.sif"], "names one file, and there are 2 to export"),
        (["--format=sif", "--platform=linux/arm64", "--to=image.sqsh"], "end it with .sif"),
        (["--format=sif", "--to=s3:/bucket"], "is not a bucket"),
        (["--format=sif", "--to=environments/matrix.yaml"], "is not a folder"),
        (["--format=sif", "--to=environments"], "environments/release.json is in the way"),
        (["--format=sif", "--layout=nowhere"], f"build it with `envkiln build {CELL}`"),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(few, words, message):
    few.write("release.json", json.dumps({"someone": "else's"}))
    before = few.files()
    assert message in few.envkiln("export", *words, status=2).stderr
    assert few.files() == before


def test_a_missing_engine_is_named(few):
    done = few.envkiln("export", "--load=podman", env={"PATH": str(few.path)}, status=1)
    assert "podman is not installed" in done.stderr
