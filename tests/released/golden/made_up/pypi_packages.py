"""The made-up PyPI. Many projects have real names, since envkiln goes by names."""

from released.golden.made_up.archives import LARGE, MEDIUM, sdist, wheel

# Features, builds and imported files name these, and need nothing of them.
_EMPTY = """
    accelerate certifi gputil idna ninja numba nvidia-ml-py opencv-python packaging psutil py-cpuinfo ray
    sagemaker-training setuptools six tensorboard tensorboard-plugin-profile tqdm wheel
"""
_LINUX = "py3-none-manylinux_2_17_x86_64"

_ENTRY_POINTS = """\
[console_scripts]
toolbox = toolbox:main
toolbox-nested = toolbox.cli:Commands.run [extra]

[gui_scripts]
toolbox-window = toolbox:window
"""
_EXTENSION = """\
import os

import torch
from setuptools import setup

os.getenv("FAST_OPS_FORCE_BUILD"), os.getenv("FAST_OPS_FORCE_CUDA")
setup(name="fast-ops", version="1.0")
"""


def pypi_packages():
    files = {
        "toolbox/__init__.py": "def main():\n    pass\n",
        "toolbox/größe.py": "SIZE = 1\n",
        # From 64 kB on, edition 2 copies a file's deflate stream into the layer.
        "toolbox/table.txt": "".join(f"row {number % 100}\n" for number in range(12_000)),
        "toolbox-1.0.data/scripts/toolbox-script": "#!python\nprint()\n",
        "toolbox-1.0.data/headers/toolbox.h": "int toolbox(void);\n",
        "toolbox-1.0.data/data/share/clash.txt": "the wheel's\n",
    }
    yield wheel("toolbox", files=files, requires=["moving"], entry_points=_ENTRY_POINTS)
    yield from (wheel("moving", version, {f"moving/v{version[0]}.py": "\n"}) for version in ("1.0", "2.0"))
    modules = ("__init__", "tests/__init__", "tests/test_it")
    yield wheel("with-tests", files={f"with_tests/{module}.py": "VALUE = 1\n" for module in modules})
    yield wheel("pandas", "2.2.0", padding=MEDIUM)
    yield wheel("duckdb", "1.0", padding=LARGE)
    yield wheel("numpy", "1.21.6")
    yield wheel("determined", "0.38.1", requires=["six"])
    yield wheel("triton", "3.1.0")
    yield wheel("tensorflow", "2.8.0", padding=LARGE)
    yield from _torch()
    yield sdist("plain", files={"plain.py": "\n"}, requires=["six"])
    yield sdist("fast-ops", files={"setup.py": _EXTENSION, "ops.cu": "__global__ void op() {}\n"}, requires=["torch"])
    yield sdist("deepspeed", "0.16.9", requires=["psutil", "py-cpuinfo"])
    yield from map(wheel, _EMPTY.split())


def _torch():
    yield wheel("torch", "1.13.1", requires=["nvidia-cuda-runtime-cu11==11.7.99"], tag=_LINUX)
    yield wheel("nvidia-cuda-runtime-cu11", "11.7.99", tag=_LINUX)
    needs = ["nvidia-cuda-runtime-cu12==12.8.90", "nvidia-cublas-cu12"]
    yield wheel("torch", "2.8.0", requires=needs, padding=LARGE, tag=_LINUX)
    yield wheel("nvidia-cuda-runtime-cu12", "12.8.90", {"nvidia/cuda_runtime/lib/libcudart.so.12": "\n"}, tag=_LINUX)
    yield wheel("nvidia-cublas-cu12", "12.8.4", {"nvidia/cublas/lib/libcublas.so.12": "\n"}, padding=LARGE, tag=_LINUX)
