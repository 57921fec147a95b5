"""Faults made with real packages on the real `tiny` image. Where it needs no GPU, each is also seen to fail."""

import subprocess
import sys

import pytest

from envkiln.base.platforms import host_platform
from envkiln.judge.audit.auditor import audit_image
from support.images import GPU_ENV, Root, blob_of, image_of, tar_of

pytestmark = pytest.mark.slow

CELL = "tiny:py3.12-cpu"
SITE = "/opt/conda/lib/python3.12/site-packages"


@pytest.fixture
def pip_layer(tmp_path_factory):
    """What `RUN pip install --no-deps` adds."""

    def install(*requirements, site=SITE, machine=None):
        folder = tmp_path_factory.mktemp("layer")
        root = Root(folder / "root")
        platform = f"manylinux2014_{machine or host_platform().machine}"
        options = "--quiet", "--no-deps", "--no-compile", "--python-version=3.12", f"--platform={platform}"
        subprocess.run([sys.executable, "-m", "pip", "install", *options, "-t", root / site, *requirements], check=True)
        return blob_of(folder, root.tar())

    return install


@pytest.fixture
def derive(tiny, like_tiny):
    """Puts layers on `tiny`, and gives the ids of the errors and warnings."""
    base = tiny.project.images.last(tiny.project.cell("tiny"))

    def audit(*layers, env=None):
        image = image_of([*base.layers, *layers], (env or {}) | base.env)
        like_tiny.project.layout.put(CELL, image)
        return {finding.id for finding in audit_image(image, tiny.project.cache).findings if finding.severity != "note"}

    return audit


@pytest.fixture
def python(like_tiny):
    return lambda code, status=0: like_tiny.envkiln("run", CELL, "--", "python", "-c", code, status=status).stderr


@pytest.mark.needs("docker", "dockerd", "ssh-keygen")
def test_what_docker_builds_and_saves(docker, root, workspace):
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", root / "/root/.ssh/id"], check=True)
    root.program("/bin/forget", '#include <unistd.h>\nint main(void) { return unlink("/root/.ssh/id"); }')
    root.write("Dockerfile", 'FROM scratch\nCOPY . /\nRUN ["/bin/forget"]\n')
    docker("build", "--network=none", "-t", "leaky:1", root.path, env={"DOCKER_BUILDKIT": "0"})
    docker("save", "-o", workspace.path / "leaky.tar", "leaky:1")
    [finding] = workspace.json("audit", "leaky.tar:leaky:1", status=1)["findings"]
    assert finding["path"] == "/root/.ssh/id" and "a later layer hides" in finding["message"]


def test_an_old_extension_beside_numpy_2(derive, pip_layer, python):
    numpy = pip_layer("numpy==2.1.3")
    assert derive(numpy, pip_layer("cftime==1.6.3")) == {"numpy-abi"}
    assert "numpy" in python("import cftime", status=1)
    assert derive(numpy, pip_layer("cftime==1.6.4")) == set()
    python("import cftime")


def test_a_rust_extension_that_serves_both_numpys(derive, pip_layer, python):
    assert "numpy-abi" not in derive(pip_layer("numpy==2.1.3"), pip_layer("tokenizers==0.23.2"))
    python("""
import numpy, tokenizers
words = tokenizers.Tokenizer(tokenizers.models.WordLevel({"a": 0, "b": 1}))
assert words.encode(numpy.array(["b", "a"], dtype=object), is_pretokenized=True).ids == [1, 0]
""")


def test_an_install_without_dependencies(derive, pip_layer, python):
    jinja = pip_layer("jinja2==3.1.4")
    assert derive(jinja) == {"unmet-requirement"}
    assert "markupsafe" in python("import jinja2", status=1)
    assert derive(jinja, pip_layer("markupsafe==2.1.5")) == set()
    python("import jinja2")


def test_a_wheel_for_the_build_hosts_processor(derive, pip_layer, python):
    other = "aarch64" if host_platform().machine == "x86_64" else "x86_64"
    assert derive(pip_layer("markupsafe==2.1.5", machine=other)) == {"wrong-architecture"}
    python("import markupsafe._speedups", status=1)


def test_opencv_twice_and_without_libgl(derive, pip_layer, python):
    numpy, headless = pip_layer("numpy==2.1.3"), pip_layer("opencv-python-headless==4.10.0.84")
    assert derive(numpy, headless, pip_layer("opencv-python==4.10.0.84")) == {"file-conflict", "missing-library"}
    assert "libGL.so.1" in python("import cv2", status=1)
    assert derive(numpy, headless) == set()
    python("import cv2")


def test_jax_without_its_plugin_and_with_the_wrong_one(derive, pip_layer):
    jaxlib, plugin = pip_layer("jaxlib==0.4.35"), pip_layer("jax-cuda12-plugin==0.4.35")
    assert "cpu-framework" in derive(jaxlib, env=GPU_ENV)
    assert "cuda-mismatch" in derive(jaxlib, plugin, env=GPU_ENV | {"CUDA_VERSION": "11.8.0"})
    assert not {"cpu-framework", "cuda-mismatch"} & derive(jaxlib, plugin, env=GPU_ENV)


def test_pips_cuda_runtime_beside_the_bases(derive, pip_layer):
    wheel = pip_layer("nvidia-cuda-runtime-cu12==12.4.127")
    base = pip_layer("nvidia-cuda-runtime-cu12==12.1.105", site="/usr/local/cuda")
    assert derive(base, wheel, env=GPU_ENV) == {"duplicate-library"}
    assert derive(wheel, env=GPU_ENV) == set()


def test_a_library_deleted_to_save_space(derive, tmp_path, python):
    folders = "opt/conda/lib", f"usr/lib/{host_platform().machine}-linux-gnu"
    removal = blob_of(tmp_path, tar_of(*((f"{folder}/.wh.libssl.so.3", b"") for folder in folders)))
    assert derive(removal) == {"missing-library"}
    assert "libssl.so.3" in python("import ssl", status=1)
