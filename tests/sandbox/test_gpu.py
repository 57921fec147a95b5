"""A job gets the GPUs that its scheduler gave it. This host's driver is a stand-in, made with the compiler."""

import subprocess

import pytest

from envkiln.sandbox import gpu
from envkiln.sandbox.interface import Sandbox
from envkiln.store.cache import Cache
from support.images import Root


@pytest.fixture
def node(tmp_path, monkeypatch):
    """The folder of a node's devices. `gpu_mounts` looks there, and finds the stand-in for the driver."""
    host = Root(tmp_path / "host")
    driver = host.library("/lib/libcuda.so.1")
    host.write("/dev/nvidia0", "")
    cache = ["/sbin/ldconfig", "-X", "-C", host / "ld.so.cache", "-f", "/dev/null", driver.parent]
    subprocess.run(cache, check=True)
    monkeypatch.setattr(gpu.gpu_mounts, "__defaults__", (host / "dev", host / "ld.so.cache"))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    return host / "dev"


@pytest.mark.parametrize(("given", "has_one"), [("1,2", True), ("", False), ("-1", False), ("NoDevFiles", False)])
def test_a_job_that_was_given_no_gpu_has_none(node, monkeypatch, given, has_one):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", given)
    assert bool(gpu.gpu_mounts()) == has_one


def test_a_device_that_cant_be_opened_is_no_gpu(node):
    (node / "nvidia0").unlink()
    (node / "nvidia0").mkdir()
    assert not gpu.gpu_mounts()


def test_anyones_image_finds_the_driver_and_the_jobs_devices_and_keeps_compiled_ptx(node, kind, tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2")
    program = """
        #include <stdio.h>
        #include <stdlib.h>
        #include <unistd.h>
        int f(void);
        int main(void) {
            printf("%s %d", getenv("CUDA_VISIBLE_DEVICES"), !chdir(getenv("CUDA_CACHE_PATH")) && !access("kept", F_OK));
            return f() || !fopen("kept", "w");
        }"""
    image = Root(tmp_path / "image").add_libc()
    image.program("/job", program, node.parent / "lib/libcuda.so.1")
    sandbox = gpu.with_gpus(Sandbox(kind, image.path), Cache(tmp_path / "cache"))
    assert [sandbox.capture(["/job"])[:2] for _ in range(2)] == [(0, "2 0"), (0, "2 1")]
