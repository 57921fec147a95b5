"""`envkiln test` on a sound image, and on ones that are broken on purpose."""

from xml.etree import ElementTree

import pytest

from envkiln.judge.testing.suite import profile
from envkiln.sandbox.gpu import gpu_mounts


def failures(workspace, *words):
    return {
        result["name"]: result["message"]
        for result in workspace.json("test", *words, status=1)
        if result["status"] == "failed"
    }


def test_a_sound_image_passes_and_a_gpu_check_is_never_a_pass(like_tiny, tmp_path):
    like_tiny.extend("checks: {mine: 'test \"$(id -u)\" = 0', on a GPU: {script: 'true', gpu: true}}")
    like_tiny.envkiln("build")
    profiles = [f"--profile={name}" for name in ("openshift", "gke", "pyxis", "apptainer")]
    results = {
        result["name"]: result["status"]
        for result in like_tiny.json("test", *profiles, "--junit", tmp_path / "junit.xml")
    }
    assert results.pop("on a GPU") == ("passed" if gpu_mounts() else "not checked")
    assert set(results.values()) == {"passed"}
    assert {"six", "mine", "Python runs"} <= results.keys()
    suite = ElementTree.parse(tmp_path / "junit.xml")
    assert len(suite.findall(".//skipped")) == (not gpu_mounts())
    assert suite.getroot().get("failures") == "0"


BROKEN = """
    cuda: 12.4
    env:
      NVIDIA_DRIVER_CAPABILITIES: utility
      LD_LIBRARY_PATH: /opt/stubs
      PRICE: $5
      POEM: "two\\nlines"
      PYTHONNOUSERSITE: 1
    workdir: /work
    files:
      /opt/secret: {text: x, mode: 600}
      /opt/stubs/libcuda.so.1: {text: x}
      /root/model.bin: {text: x}
      /etc/ssh/ssh_host_rsa_key: {text: x}
      /var/run/sshd: {}
      /etc/nsswitch.conf: {text: "passwd: files determined"}
      /opt/conda/lib/python3.12/site-packages/six.py: {text: raise ImportError('spoilt')}
"""


@pytest.fixture(scope="module")
def broken(tiny, tmp_path_factory):
    workspace = tiny.copy_to(tmp_path_factory.mktemp("broken"))
    workspace.extend(BROKEN)
    workspace.envkiln("build")
    return workspace


@pytest.mark.parametrize(
    ("name", "causes"),
    [
        ("kubernetes", ["only their owner can read: /opt/secret", "lacks compute", "spoilt"]),
        ("gke", ["LD_LIBRARY_PATH lacks /usr/local/nvidia/lib64"]),
        ("openshift", ["determined must come first", "group 0 can't write to /work"]),
        ("pyxis", ["POEM has a line break", "mounts over: /root/model.bin"]),
        ("apptainer", ["PRICE contains $", "instead of the host's: /opt/stubs/libcuda.so.1"]),
        (
            "determined",
            [
                "ssh is missing",
                "libnss_determined.so.2 is missing",
                "PYTHONNOUSERSITE",
                "host keys",
                "no user 'det-nobody'",
            ],
        ),
    ],
)
def test_each_profile_names_what_is_broken(broken, name, causes):
    messages = "\n".join(failures(broken, "--profile", name).values())
    assert [cause for cause in causes if cause not in messages] == []


def test_the_plugin_names_a_uid_that_only_mounted_files_know(like_tiny):
    like_tiny.extend("features: [nss]")
    like_tiny.envkiln("build")
    axes = like_tiny.project.cell("tiny").axes
    assert "the task's uid has a name" in profile("determined", like_tiny.matrix, axes, 2).checks
    assert (
        not {"the task's uid has a name", "pip installs for the user", "glibc loads the NSS plugin"}
        & failures(like_tiny, "--profile=determined").keys()
    )


def test_an_unknown_profile_is_bad_input(tiny):
    assert "did you mean 'gke'?" in tiny.envkiln("test", "--profile", "gkee", status=2).stderr
