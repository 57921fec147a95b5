"""What `lock` does about needs that no metadata states, and that it makes real packages work."""

import re

import pytest

from envkiln.spec.needs import needs_beside
from support.made_up import files_of, in_edition, put_shell_base
from support.stacks import conda_cudas

OWN = "own: {when: lib<2, limits: [inner<2], programs: {rclone: rclone}, why: it is so}"


def test_a_users_entry_limits_the_solve_and_a_change_to_it_makes_the_lock_stale(made_up, repository):
    repository.wheel("lib", requires=["inner"])
    repository.wheel("inner"), repository.wheel("inner", "2.0")
    made_up.extend("pip: [lib]")
    made_up.envkiln("lock")
    made_up.write("needs.yaml", OWN)
    assert "needs.yaml changed" in made_up.envkiln("lock", "--check", status=1).stdout
    assert "lib needs rclone; add `apt: [rclone]`" in made_up.envkiln("lock").stdout
    assert made_up.locked("pypi")["inner"] == "1.0"


@pytest.mark.parametrize(
    "text",
    [
        "own: {when: lib, why: no need}",
        "own: text",
        "own: {when: '>>', limits: [a], why: x}",
        "own: {when: lib, files: {/etc/../../x: text}, why: x}",
        "own: {when: lib, gpu_libraries: [libz.so.1], why: x}",
        "own: {when: lib, data: {fetch: get, found_at: data}, why: x}",
    ],
)
def test_a_wrong_entry_is_refused_at_its_line(made_up, text):
    made_up.write("needs.yaml", f"\n{text}")
    assert "needs.yaml:2:" in made_up.envkiln("lock", status=2).stderr


def test_a_file_from_before_the_later_keys_keeps_its_hash(tmp_path):
    (tmp_path / "needs.yaml").write_text(OWN)
    assert (
        needs_beside(tmp_path / "matrix.yaml").own_hash
        == "2221fd29a3001dbce4c8e999d0c5092d28d5169295b5dffaa09aaafad067eb03"
    )


SETTINGS = """
one: {when: lib, variables: {MUJOCO_GL: egl, PYOPENGL_PLATFORM: egl}, files: {/etc/icd.json: ours}, why: it is so}
two: {when: lib, variables: {NVIDIA_DRIVER_CAPABILITIES: graphics}, only_for_gpus: true, why: it is so}
"""
_NAMES = ("MUJOCO_GL", "PYOPENGL_PLATFORM", "NVIDIA_DRIVER_CAPABILITIES")


@pytest.mark.parametrize(
    ("keys", "values", "text"),
    [
        ("cuda: 12.8", ["egl", "egl", "compute,utility,graphics"], "ours"),
        ("env: {MUJOCO_GL: osmesa}\nfiles: {/etc/icd.json: {text: mine}}", ["osmesa", None, None], "mine"),
    ],
)
def test_needed_variables_and_files_reach_the_image_and_the_users_own_win(made_up, repository, keys, values, text):
    conda_cudas(repository)
    repository.wheel("lib")
    made_up.write("needs.yaml", SETTINGS)
    made_up.extend(f"pip: [lib]\n{keys}")
    made_up.envkiln("build")
    project = made_up.project
    assert [*map(project.images.last(project.cells()[0]).env.get, _NAMES)] == values
    assert files_of(made_up)["etc/icd.json"] == text


def test_a_back_end_is_chosen_only_once_a_base_has_its_libraries(made_up, repository, bwrap):
    repository.wheel("dm_control")
    made_up.extend("pip: [dm_control]")
    notes = made_up.envkiln("lock", "-v").stdout
    assert "add `apt: [libegl1]`" in notes and "MUJOCO_GL" not in notes
    put_shell_base(made_up, bwrap, **{f"usr/lib/lib{name}": "" for name in ("EGL.so.1", "GL.so.1", "OpenGL.so.0")})
    notes = made_up.envkiln("lock", "--update", "-v").stdout
    assert "apt:" not in notes and "MUJOCO_GL is set to egl" in notes


def test_a_released_edition_gets_no_variable_and_is_told(made_up, repository):
    repository.wheel("lib")
    made_up.write("needs.yaml", SETTINGS)
    in_edition(made_up, 2)
    made_up.extend("pip: [lib]")
    assert "lib needs egl in MUJOCO_GL" in made_up.envkiln("lock").stdout
    assert "needed_" not in made_up.lock_file.read_text()


def test_an_optional_need_is_met_for_a_package_that_an_extra_names(made_up, repository):
    repository.wheel("lib")
    repository.wheel("gym", requires=['lib; extra == "physics"'])
    repository.wheel("app", requires=["lib"])
    made_up.write("needs.yaml", "own: {when: lib, variables: {BACK_END: egl}, optional: true, why: it is so}")
    made_up.extend("pip: [app]")
    assert "BACK_END" not in made_up.envkiln("lock", "-v").stdout
    made_up.edit("app", "'gym[physics]'")
    assert "BACK_END is set to egl for lib" in made_up.envkiln("lock", "-v").stdout


def test_following_the_warning_about_data_puts_it_into_the_image_and_ends_the_warning(with_shell, repository):
    repository.wheel("lib")
    data = "{variable: LIB_DATA, fetch: 'echo \"a: b\" >$LIB_DATA/words', found_at: [$LIB_DATA/words]}"
    with_shell.write("needs.yaml", f"own: {{when: lib, why: downloads its words, data: {data}}}")
    with_shell.extend("pip: [lib]")
    (advice,) = re.findall(r"lib downloads its words; .* add (`.*`)", with_shell.envkiln("lock").stderr)
    with_shell.envkiln("build")
    assert advice in with_shell.envkiln("audit").stdout
    # This base has no chmod.
    with_shell.extend("\n".join(re.findall("`(.*?)`", advice)).replace("chmod", "echo"))
    assert "its words" not in with_shell.envkiln("lock").stderr
    with_shell.envkiln("build")
    assert files_of(with_shell)["opt/data/lib/words"] == "a: b\n"
    assert "its words" not in with_shell.envkiln("audit").stdout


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
_FRAME = "from dm_control import suite; assert suite.load('cartpole', 'balance').physics.render(48, 64).std() > 1"
_WINDOW = (
    "from PySide6.QtWidgets import QApplication, QLabel; app = QApplication([]); assert QLabel('a').grab().width()"
)
_WRITER = "from tensorboard.summary.writer.event_file_writer import EventFileWriter; EventFileWriter('/tmp/t').close()"


@pytest.mark.slow
@pytest.mark.mirrors
@pytest.mark.parametrize(
    ("keys", "call"),
    [
        ("python: 3.11, pip: [tensorboard==2.8.0]", _WRITER),
        ("python: 3.12, pip: [dm_control]", _FRAME),
        ("python: 3.12, cuda: 12.8, apt: [libgl1, libosmesa6], env: {MUJOCO_GL: egl}, pip: [dm_control]", _FRAME),
        ("python: 3.12, pip: [PySide6-Essentials]", _WINDOW),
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
    assert "libgl1" in workspace.envkiln("lock", "-v").stdout
