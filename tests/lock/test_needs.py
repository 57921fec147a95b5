"""What `lock` does about needs that no metadata states, and that it makes real packages work."""

import pytest

from support.made_up import files_of

OWN = "own: {when: lib<2, limits: [inner<2], programs: {rclone: rclone}, why: it is so}"


def test_a_users_entry_limits_the_solve_and_a_change_to_it_makes_the_lock_stale(made_up, repository):
    repository.wheel("lib", requires=["inner"])
    repository.wheel("inner"), repository.wheel("inner", "2.0")
    made_up.extend("pip: [lib]")
    made_up.envkiln("lock")
    made_up.write("needs.yaml", OWN)
    assert "needs.yaml changed" in made_up.envkiln("lock", "--check", status=1).stdout
    assert "lib needs rclone, which `apt: [rclone]` adds" in made_up.envkiln("lock").stdout
    assert made_up.locked("pypi")["inner"] == "1.0"


@pytest.mark.parametrize(
    "text", ["own: {when: lib, why: no need}", "own: text", "own: {when: '>>', limits: [a], why: x}"]
)
def test_a_wrong_entry_is_refused_at_its_line(made_up, text):
    made_up.write("needs.yaml", f"\n{text}")
    assert "needs.yaml:2:" in made_up.envkiln("lock", status=2).stderr


def test_the_audit_sees_two_conda_packages_with_one_path_in_our_own_image(made_up, repository):
    for name, text in (("one", "1"), ("two", "2"), ("same", "1")):
        repository.conda(name, files={"bin/tool": text})
    made_up.extend("conda: [one, same]")
    made_up.envkiln("build")
    assert "sha256_in_prefix" in files_of(made_up)["opt/conda/conda-meta/one-1.0-0.json"]
    assert "file-conflict" not in made_up.envkiln("audit").stdout
    made_up.edit("same", "two")
    made_up.envkiln("build")
    assert "warning[file-conflict] /opt/conda/bin/tool" in made_up.envkiln("audit").stdout


_TORCHCODEC = "import torchcodec.decoders"
_WRITER = "from tensorboard.summary.writer.event_file_writer import EventFileWriter; EventFileWriter('/tmp/t').close()"


@pytest.mark.slow
@pytest.mark.mirrors
@pytest.mark.parametrize(
    ("keys", "call"),
    [
        ("python: 3.11, pip: [tensorboard==2.8.0]", _WRITER),
        ("python: 3.12, pip: [librosa]", "import librosa, numpy; librosa.feature.mfcc(y=numpy.ones(4096))"),
        ("python: 3.12, pip: [opencv-python, python-magic]", "import cv2, magic; magic.from_buffer(b'a')"),
        ("python: 3.12, pytorch: '2.10', apt: [ffmpeg], pip: [torchcodec==0.10.0]", _TORCHCODEC),
        ("python: 3.11, pytorch: 2.5, pip: [ctranslate2==4.4.0, setuptools<81]", "import ctranslate2"),
    ],
)
def test_a_real_package_works_for_any_uid_and_nothing_blocks_it(workspace, keys, call):
    workspace.write("matrix.yaml", f"environments:\n  real: {{conda_cli: false, bytecode: false, {keys}}}\n")
    workspace.envkiln("build")
    workspace.envkiln("run", "real", "--user", "12345", "--", "python", "-c", call)
    assert not {"cpu-framework", "nvidia-variable", "gke-paths"} & {
        one["id"] for one in workspace.json("audit")["findings"]
    }
    workspace.envkiln("test")


@pytest.mark.slow
@pytest.mark.mirrors
def test_lock_names_the_debian_package_with_a_library_that_a_wheel_links_to(workspace):
    workspace.write("matrix.yaml", "environments:\n  real: {python: 3.12, conda_cli: false, pip: [opencv-python]}\n")
    workspace.write("needs.yaml", "opencv:\n")
    assert "libgl1" in workspace.envkiln("lock").stdout
