"""Builds that are killed, run out of room, meet damage or share a cache."""

import os
import random
import resource
import shutil
import signal
import subprocess
import time

import pytest

from envkiln.base.archives.hashing import sha256_of
from envkiln.base.hashing import file_sha256
from envkiln.image.unpacked import image_root
from support.forked import die_before_a_layer_is_kept
from support.made_up import CELL
from support.pause import Pause
from support.workspace import Workspace


@pytest.fixture
def large(made_up, tmp_path):
    """Built, and since then given a layer that takes a moment to make."""
    made_up.envkiln("build")
    made_up.write("weights", random.Random(str(tmp_path)).randbytes(30_000_000))
    made_up.extend("files: {/srv/weights: weights}")
    return made_up


def assert_valid(workspace):
    project = workspace.project
    for layer in project.images.last(project.cell(CELL)).layers:
        assert f"sha256:{file_sha256(layer.path)}" == layer.digest


def assert_complete(workspace):
    assert_valid(workspace)
    project = workspace.project
    tree = image_root(project.images.current(project.cell(CELL)), project.cache, project.reporter).tree
    assert sha256_of(tree["srv/weights"]) == file_sha256(workspace.matrix.with_name("weights"))


def test_a_killed_build_leaves_the_old_image_and_the_next_resumes(large):
    process = large.fork("build", first=die_before_a_layer_is_kept)
    process.communicate()
    assert process.returncode == -signal.SIGKILL and any(large.cache.glob("scratch/*/entry/blob"))
    assert_valid(large)
    assert sum(not layer["reused"] for layer in large.json("build")[0]["layers"]) <= 3
    assert not any(large.cache.glob("scratch/*"))
    assert_complete(large)


@pytest.mark.slow
def test_builds_killed_at_random_moments_end_in_the_right_digest(large, tmp_path):
    undisturbed = Workspace(large.copy_to(tmp_path / "undisturbed").path, tmp_path / "other-cache", large.env)
    shutil.copytree(large.path / "base", undisturbed.path / "base")
    subprocess.run(["cp", "-al", large.cache, undisturbed.cache], check=True)
    start = time.monotonic()
    (expected,) = undisturbed.json("build")
    seconds, moments = time.monotonic() - start, random.Random(8)
    for _ in range(6):
        process = large.start("build")
        time.sleep(moments.uniform(0.3, 1) * seconds)
        process.kill()
        process.communicate()
        assert_valid(large)
    assert large.json("build")[0]["digest"] == expected["digest"]
    assert_complete(large)


def test_a_full_disk_is_named_and_the_next_build_resumes(large, bwrap, tmp_path):
    script = """cp -a "$1"/{CACHEDIR.TAG,layers,downloads} "$ENVKILN_CACHE"; shift; cd "$ENVKILN_CACHE"
        fallocate -l $(($(df --output=avail -B1 . | tail -1) - 20000000)) ballast; cd - >/dev/null
        "$@" && exit 9
        rm "$ENVKILN_CACHE/ballast"; "$@"
    """
    (disk := tmp_path / "disk").mkdir()
    size = 500_000_000 + sum(path.lstat().st_size for path in large.cache.glob("[ld]*/**/*"))
    small = [bwrap, "--dev-bind", "/", "/", "--size", str(size), "--tmpfs", disk, "bash", "-ec", script, "-"]
    stderr = large.envkiln("build", under=[*small, large.cache], env={"ENVKILN_CACHE": str(disk)}).stderr
    assert "No space left" in stderr and "envkiln cache gc" in stderr
    assert_complete(large)


def test_a_write_that_fails_is_an_error_and_the_next_build_resumes(large):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000_000, 20_000_000))

    assert "File too large" in large.envkiln("build", status=1, preexec_fn=limit).stderr
    assert_valid(large)
    large.envkiln("build")
    assert_complete(large)


def test_builds_that_share_a_cache_make_a_layer_once_and_gc_waits(large):
    builds = [large.start("build", "--json") for _ in range(4)]
    large.envkiln("cache", "gc")
    outputs = [process.communicate()[0] for process in builds]
    assert [process.returncode for process in builds] == [0] * 4
    assert sum('"reused": false,\n        "holds": "files: weights"' in output for output in outputs) == 1
    assert_complete(large)


def test_a_damaged_layer_is_made_again(large):
    (built,) = large.json("build")
    blob = large.project.layout.blob(
        next(layer["digest"] for layer in built["layers"] if layer["holds"] == "files: weights")
    )
    blob.chmod(0o644)
    with blob.open("r+b") as file:
        file.write(b"damage")
    os.utime(blob, (1, 1))
    assert "is damaged" in large.envkiln("build").stderr
    assert_complete(large)


def test_gc_empties_the_cache_and_leaves_images_whole(large):
    large.envkiln("build")
    assert large.json("cache", "size")["kinds"]["layers"] > 25_000_000
    assert large.json("cache", "gc", "--all")["removed"]
    assert large.json("cache", "size")["size"] == 0
    assert_valid(large)


def test_a_folder_of_other_things_is_not_taken_for_a_cache(tiny, tmp_path):
    (kept := tmp_path / "scratch/checkpoint").parent.mkdir()
    kept.touch()
    for words in (["lock"], ["cache", "gc", "--all"]):
        assert (
            "can't be used as the cache" in tiny.envkiln(*words, env={"ENVKILN_CACHE": str(tmp_path)}, status=2).stderr
        )
    assert kept.exists()


def test_a_file_deleted_during_a_build_is_gone_from_the_next(like_tiny, tmp_path):
    secret = like_tiny.write("settings/secret", str(tmp_path))
    like_tiny.extend(f"files: {{/etc/app: settings}}\nrun: ['{(pause := Pause()).command}']")
    process = like_tiny.start("build")
    step = pause.reached_by(process)
    secret.unlink()
    pause.end(step)
    process.communicate()
    assert "has changed since it was built" in like_tiny.envkiln("test", status=2).stderr
    assert "has changed" in like_tiny.envkiln("export", "--format=oci-archive", status=2).stderr
    assert "warning" in like_tiny.envkiln("run", "tiny", "--", "true").stderr
    like_tiny.edit(pause.command, "true")
    like_tiny.envkiln("build")
    assert like_tiny.shell("tiny", "ls /etc/app") == ""


def test_built_images_are_not_copied_into_an_image(made_up):
    made_up.envkiln("build")
    made_up.extend("files: {/app: ../build/oci}")
    assert "build/oci contains the built images" in made_up.envkiln("build", status=2).stderr


def test_a_folder_of_other_things_is_not_taken_for_a_layout(tiny):
    assert "not an OCI layout" in tiny.envkiln("build", "--output", "environments", status=2).stderr
