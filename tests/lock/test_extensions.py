"""What is built against torch needs only its name."""

import pytest

from support.stacks import conda_cudas, conda_torch, linking, lock_of, sdist, torch_wheel

SETUP = """
import os, torch
from torch.utils.cpp_extension import CUDAExtension
download_a_wheel = os.getenv("FLASH_ATTENTION_FORCE_BUILD") != "TRUE"
"""
WITH_TORCH = "cuda: 12.9\nsm: [80]\npytorch: '2.10'\nfrom_pypi: [pytorch]\n"


@pytest.fixture
def extension(with_shell, repository):
    conda_cudas(repository)
    torch_wheel(repository, "2.10.0", "12.8")
    torch_wheel(repository, "2.14.0", "13.0")
    for name in ("nvcc-impl", "cudart-dev", "cudart-static", "driver-dev", "cccl"):
        repository.conda(f"cuda-{name}", "12.8.0")
    for name in ("setuptools", "wheel", "ninja", "packaging", "psutil"):
        repository.wheel(name)
    sdist(repository, "flash_attn", "2.8", {"setup.py": SETUP, "csrc/kernel.cu": ""})
    return with_shell


@pytest.mark.parametrize("more", ["", "sources: {flash-attn: {env: {MAX_JOBS: 1}}}"])
def test_it_gets_the_cells_torch_and_nvcc_and_is_told_to_build(extension, more):
    extension.extend(f"{WITH_TORCH}pip: [flash-attn]\n{more}")
    extension.envkiln("lock")
    (source,) = lock_of(extension)["sources"]
    assert (source["against"], source["env"]) == (["torch"], ["FLASH_ATTENTION_FORCE_BUILD=TRUE"])
    assert source["nvcc"] and "ninja" in {tool["name"] for tool in source["pypi"]}
    assert "torch" not in {tool["name"] for tool in source["pypi"]}


def test_it_brings_torch_though_it_names_none_and_gets_no_nvcc_in_a_cpu_cell(extension):
    extension.extend("pip: [flash-attn]")
    extension.envkiln("lock")
    (source,) = lock_of(extension)["sources"]
    assert "torch" in extension.locked("pypi") and source["against"] == ["torch"] and "nvcc" not in source


def test_the_torch_that_it_declares_for_its_build_is_the_cells(extension, repository):
    declared = '[build-system]\nrequires = ["setuptools", "torch==2.14.0"]'
    sdist(repository, "mamba_ssm", "1.2", {"setup.py": SETUP, "pyproject.toml": declared}, requires=["torch"])
    extension.extend(f"{WITH_TORCH}pip: [mamba-ssm]")
    extension.envkiln("lock")
    assert "torch" not in {tool["name"] for tool in lock_of(extension)["sources"][0]["pypi"]}
    assert extension.locked("pypi")["torch"] == "2.10.0"


def test_a_wheel_for_pypis_torch_gives_way_to_its_sdist_beside_condas(extension, repository):
    conda_torch(repository, "2.10.0")
    repository.conda("trainer", depends=["pytorch"])
    linking(repository, "flash_attn", "2.8", "libtorch.so", requires=["torch"])
    extension.extend("conda: [trainer]\npip: [flash-attn]")
    assert "flash-attn is built from its sdist" in extension.envkiln("lock").stdout
    assert lock_of(extension)["sources"][0]["against"] == ["torch"]
