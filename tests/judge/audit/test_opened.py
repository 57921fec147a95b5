"""NVIDIA's libraries that GPU code opens by name, held against what the real loader finds."""

import pytest

from envkiln.image.binary import CHUNK
from support.gpu_cells import put_built
from support.images import GPU_ENV, binary_at, fatbin, opening

SITE = "/usr/lib/python3.12/site-packages"
ENGINE = f"{SITE}/engine/libengine.so"
RULE = "missing-gpu-library"
_CALLER = """
#include <dlfcn.h>
int main(int count, char **words) { return ((int (*)(void)) dlsym(dlopen(words[1], RTLD_NOW), "f"))(); }
"""


def engine(root, *names, path=ENGINE, flags=(), has_kernels=True, package="engine"):
    root.library(path, opening(names, fatbin([80]) if has_kernels else b""), *flags)
    paths = (f"/{file.relative_to(root.path)}" for file in (root / path).parent.iterdir())
    root.distribution(SITE, package, *paths)


@pytest.fixture
def severities(audit):
    return lambda root, env=GPU_ENV: [one.severity for one in audit(root, env=env).findings if one.id == RULE]


@pytest.mark.parametrize(
    ("folder", "flags", "path"),
    [
        (None, (), ""),
        ("/usr/lib", (), ""),
        ("/opt/cuda", (), ""),
        ("/opt/cuda", (), "/opt/cuda"),
        ("/opt/cuda", ["-Wl,-rpath,/opt/cuda"], ""),
        ("/opt/python", (), ""),
        ("/opt/python", ["-Wl,--enable-new-dtags,-rpath,/elsewhere"], ""),
    ],
)
def test_it_is_an_error_just_where_dlopen_fails(root, bwrap, severities, folder, flags, path):
    root.program("/usr/bin/python3.12", _CALLER, "-Wl,--disable-new-dtags,-rpath,/opt/python")
    engine(root, "libcublas.so.12", flags=flags)
    if folder:
        root.library(f"{folder}/libcublas.so.12")
    env = GPU_ENV | {"LD_LIBRARY_PATH": path}
    fails = root.run(bwrap, "/usr/bin/python3.12", ENGINE, env=env).returncode
    assert severities(root, env) == (["error"] if fails else [])


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["libcuda.so.1", "libnvidia-ml.so.1", "libnvcuvid.so.1", "libcurl.so.4"], []),
        (["libcufft.so.10", "libcufft.so.11", "libcufft.so"], []),
        (["can't load libcublas.so.12", "libcudart.so.12", "libcupti.so.12"], []),
        (["libnccl.so.2"], ["note"]),
        (["libcufft.so.12"], ["error"]),
    ],
)
def test_the_drivers_libraries_alternatives_and_optional_ones_raise_no_alarm(root, severities, names, expected):
    root.library("/usr/lib/libcufft.so.11")
    engine(root, *names)
    assert severities(root) == expected


def test_only_gpu_code_in_an_image_for_gpus_counts_and_a_framework_does_not(root, severities):
    engine(root, "libcublas.so.12", has_kernels=False)
    engine(root, "libcublas.so.12", path=f"{SITE}/torch/libtorch_cuda.so", package="torch")
    assert severities(root) == []
    engine(root, "libcublas.so.12")
    assert (severities(root), severities(root, env={})) == (["error"], [])


def test_one_of_the_builds_for_several_cudas_is_enough(root, severities):
    for cuda in (11, 12):
        engine(root, f"libcublas.so.{cuda}", path=f"{SITE}/engine/libengine_cuda{cuda}.so")
    assert severities(root) == ["error", "error"]
    root.library("/usr/lib/libcublas.so.12")
    assert severities(root) == []


def test_what_is_opened_beside_linked_libraries_is_a_lesser_need(root, severities):
    engine(root, "libnvrtc.so.12", flags=[root.library("/usr/lib/libcublas.so.12")])
    assert severities(root) == ["warning"]


def test_a_wheels_copy_of_cudnns_front_end_needs_the_rest(root, severities):
    engine(root, "libcudnn_ops_infer.so.8", path=f"{SITE}/engine/libcudnn-463fd6d5.so.8.9.7", has_kernels=False)
    engine(root, "libcudnn.so.8")
    assert severities(root) == ["error"]
    root.library("/usr/lib/libcudnn_ops_infer.so.8")
    assert severities(root) == []


def test_a_copy_in_nvidias_wheel_counts_only_for_a_package_that_knows_of_it(root, audit, severities):
    engine(root, path=f"{SITE}/nvidia/lib/libcublas.so.12", package="nvidia_cublas_cu12")
    engine(root, "libcublas.so.12")
    assert [f"LD_LIBRARY_PATH: [{SITE}/nvidia/lib]" in one.fix for one in audit(root, env=GPU_ENV).errors] == [True]
    root.write(f"{SITE}/engine-1.0.dist-info/METADATA", "Name: engine\nVersion: 1\nRequires-Dist: nvidia-cublas-cu12\n")
    assert severities(root) == []


def test_the_table_states_the_names_that_no_string_shows(root, severities):
    root.distribution(SITE, "onnxruntime_gpu", version="1.22.0")
    assert severities(root) == ["error"]
    root.library("/usr/lib/libcudnn.so.9")
    assert severities(root) == []


def test_a_name_that_lies_across_two_chunks_is_seen(root):
    data = root.library(ENGINE).read_bytes().ljust(CHUNK - 9, b"\0")
    root.write(ENGINE, data + b"libcublas.so.12\0")
    assert binary_at(root / ENGINE).nvidia_names == ("libcublas.so.12",)


def test_check_does_not_say_that_it_runs(workspace):
    workspace.write("matrix.yaml", "environments: {a: {python: 3.12, cuda: 12.4}}")
    workspace.write("fleet.yaml", "nodes: {a100: {gpu: A100, driver: 580}}")
    put_built(workspace, "a", [80], add=lambda root: engine(root.add_libc(), "libcublas.so.12"))
    assert "opens libcublas.so.12" in workspace.envkiln("check", status=1).stdout
    put_built(workspace, "a", [80], add=lambda root: root.library("/usr/lib/libcublas.so.12"))
    workspace.envkiln("check")
