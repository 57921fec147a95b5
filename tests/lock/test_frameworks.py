"""A framework, its CUDA, and all that is compiled against it fit each other and the cell."""

import pytest

from support.made_up import files_of
from support.stacks import conda_cudas, conda_torch, linking, lock_of, sdist, torch_wheel, with_dates


@pytest.fixture
def stack(made_up, repository):
    conda_cudas(repository)
    for version, cuda in (("2.5.1", "12.4"), ("2.10.0", "12.8"), ("2.14.0", "13.0")):
        torch_wheel(repository, version, cuda)
    linking(repository, "torchaudio", "2.5.1", "libtorch.so", "libcudart.so.12", requires=["torch==2.5.1"])
    linking(repository, "torchaudio", "2.11.0", "libtorch.so", "libcudart.so.13")
    for version, torch in (("0.20.1", "2.5.1"), ("0.25.0", "2.10.0")):
        linking(repository, "torchvision", version, "libc10.so", requires=[f"torch=={torch}"])
    repository.wheel("timm", requires=["torch", "torchvision"])
    return made_up


def locked(workspace, keys):
    workspace.extend(keys)
    return workspace.envkiln("lock", "-v").stdout


def refused(workspace, keys):
    workspace.extend(keys)
    return workspace.envkiln("lock", status=2).stderr


def test_a_dependency_may_be_named_for_another_cuda(stack, repository):
    repository.wheel("nixl_cu12", requires=["nvidia-cuda-runtime-cu12"])
    repository.wheel("vllm", "0.35.0", requires=["torch==2.14.0", "nixl-cu12"])
    assert "torch 2.14.0 from PyPI; CUDA 13.0 from PyPI" in locked(stack, "cuda: 13.0\npip: [vllm==0.35.0]")
    assert "nixl-cu12" in stack.locked("pypi")


def test_a_requested_package_may_not(stack, repository):
    repository.wheel("cupy_cuda12x")
    assert "are for CUDA 12" in refused(stack, "cuda: 13.0\npip: [cupy-cuda12x]")


def test_a_hopeless_solve_names_the_lines_and_an_axis_that_locks(stack, repository):
    for minor in range(40):
        repository.wheel("vllm", f"0.{minor + 1}", requires=["torch==2.10.0"])
    sdist(repository, "vllm", "0.0.1", {"setup.py": "import torch"})
    error = refused(stack, "cuda: 13.0\npytorch: 2.14\nfrom_pypi: [pytorch]\npip: [vllm]")
    assert "matrix.yaml:8:14: torch==2.14.*" in error and "matrix.yaml:10:11: vllm" in error
    assert "it would work without vllm" in error and "`pytorch: 2.10`" not in error
    stack.edit("13.0", "12.8")
    stack.edit("2.14", "2.5")
    assert "it would work with `pytorch: 2.10`" in stack.envkiln("lock", status=2).stderr


@pytest.mark.parametrize("cuda", ["12.4", "none"])
def test_a_companion_that_declares_nothing_is_chosen_by_what_it_links_to(stack, cuda):
    locked(stack, f"cuda: {cuda}\npytorch: 2.5\nfrom_pypi: [pytorch]\npip: [torchaudio]")
    assert stack.locked("pypi")["torchaudio"] == "2.5.1"


def test_one_that_links_to_no_cuda_is_chosen_by_its_date(stack, repository):
    for version in ("0.1", "0.9"):
        linking(repository, "torchcodec", version, "libtorch.so")
    days = {
        "torch-2.5": "2024-10-29",
        "torchcodec-0.1": "2024-12-01",
        "torch-2.1": "2026-01-20",
        "torchcodec-0.9": "2026-01-21",
    }
    with_dates(repository, days)
    assert "that version needs torch>=2.14" in locked(stack, "pytorch: 2.5\nfrom_pypi: [pytorch]\npip: [torchcodec]")
    assert stack.locked("pypi")["torchcodec"] == "0.1"
    stack.edit("pytorch: 2.5", "pytorch: 2.14")
    stack.envkiln("lock")
    assert '"torchcodec", "version": "0.9"' in next(stack.path.glob("**/pytorch2.14*.json")).read_text()


def test_companions_come_from_conda_like_their_framework_and_leave_with_what_needs_them(stack, repository):
    conda_torch(repository, "2.10.0")
    repository.conda_python("torchvision", "0.25.0", depends=["pytorch 2.10.*"])
    repository.wheel("six")
    assert "compiled against: torchvision" in locked(stack, "pytorch: '2.10'\npip: [timm]")
    assert (stack.locked("pypi"), stack.locked("conda")["torchvision"]) == ({"timm": "1.0"}, "0.25.0")
    stack.edit("[timm]", "[timm, six]")
    assert [change["name"] for change in stack.json("lock")[0]["changes"]] == ["six"]
    stack.edit("[timm, six]", "[six]")
    stack.envkiln("lock")
    assert "torchvision" not in stack.locked("conda")


def test_the_framework_moves_to_pypi_if_conda_lacks_a_companion(stack, repository):
    conda_torch(repository, "2.10.0")
    assert "pytorch comes from PyPI" in locked(stack, "pytorch: '2.10'\npip: [timm]")
    assert "pytorch" not in stack.locked("conda") and stack.locked("pypi")["torchvision"] == "0.25.0"
    stack.envkiln("build", "--frozen")
    assert "opt/conda/lib/python3.12/site-packages/torch.py" in files_of(stack)
    assert stack.json("lock")[0]["state"] == "current"


def test_a_wheel_never_lands_on_condas_torch(stack, repository):
    conda_torch(repository, "2.10.0")
    repository.conda("trainer", depends=["pytorch"])
    assert "compiled against PyPI's torch" in refused(stack, "conda: [trainer]\npip: [timm]")


@pytest.fixture
def onnx(stack, repository):
    for version, cuda in (("1.16.3", 11), ("1.20.0", 12), ("1.30.0", 13)):
        linking(repository, "onnxruntime_gpu", version, f"libcublasLt.so.{cuda}", module="onnxruntime")
    linking(repository, "onnxruntime", "1.30.0")
    return stack


def test_a_wheel_for_another_cuda_is_refused_by_what_it_links_to(onnx):
    error = refused(onnx, "cuda: 12.4\npip: [onnxruntime-gpu==1.16.3]")
    assert "is for CUDA 11" in error and "`cuda: 11.8`; or onnxruntime-gpu 1.20.0 would work" in error


@pytest.mark.parametrize(("cuda", "winner"), [("12.4", "onnxruntime_gpu"), ("none", "onnxruntime")])
def test_a_module_has_one_provider_and_it_fits_the_cell(onnx, cuda, winner):
    onnx.extend(f"cuda: {cuda}\npip: [onnxruntime-gpu, onnxruntime]")
    assert "warning" not in onnx.envkiln("build").stderr
    assert files_of(onnx)["opt/conda/lib/python3.12/site-packages/onnxruntime/__init__.py"] == f"BUILD = {winner!r}"


def test_wheels_that_share_a_namespace_are_all_installed(made_up, repository):
    for name in ("cloud_a", "cloud_b"):
        repository.wheel(name, files={"cloud/__init__.py": "__path__ = extend_path()", f"cloud/{name}.py": ""})
    locked(made_up, "pip: [cloud-a, cloud-b]")
    assert not any("replaced_by" in wheel for wheel in lock_of(made_up)["pypi"])


def test_a_framework_that_is_a_dependency_is_the_newest_for_the_cells_cuda(stack, repository):
    repository.wheel("peft", requires=["torch"])
    assert "torch is 2.10.0, not 2.14.0: that version is for CUDA 13.0, and the cell has 12.9" in locked(
        stack, "cuda: 12.9\npip: [peft]"
    )
    stack.edit("[peft]", "[torch>=2.14, peft]")
    error = stack.envkiln("lock", status=2).stderr
    assert "can't get torch>=2.14" in error and "it would work with `cuda: 13.0`" in error


def test_a_framework_is_not_traded_for_a_newer_version_of_what_it_pins(stack, repository):
    for minor, cuda in ((6, "12.4"), (7, "12.4"), (11, "12.8"), (15, "13.0"), (16, "13.0")):
        repository.wheel("triton", f"3.{minor}")
        runtime = "nvidia_cuda_runtime" + ("" if cuda >= "13" else "_cu12")
        repository.wheel("torch", f"2.{minor}.0", requires=[f"{runtime}=={cuda}.1", f"triton==3.{minor}"])
    said = locked(stack, "cuda: 12.8\npip: [torch!=2.10.0, triton>=2]")
    assert (stack.locked("pypi")["torch"], stack.locked("pypi")["triton"]) == ("2.11.0", "3.11")
    assert "triton is 3.11, not 3.16: torch 2.11.0 needs triton==3.11" in said


def test_a_framework_is_held_back_from_the_newest_that_the_cells_cuda_allows(stack, repository):
    repository.wheel("server", requires=["torch<2.6"])
    assert "torch is 2.5.1, not 2.10.0: server 1.0 needs torch<2.6" in locked(stack, "cuda: 12.9\npip: [server]")


@pytest.mark.parametrize(
    ("pip", "note"), [("torch, tensorflow", "no CUDA libraries"), ("tensorflow", "as tensorflow[and-cuda]")]
)
def test_a_framework_that_is_no_axis_may_be_a_cpu_build_unless_it_is_alone(stack, repository, pip, note):
    requires = ['nvidia-cuda-runtime; extra == "and-cuda"\nProvides-Extra: and-cuda']
    repository.wheel("tensorflow", "2.21.0", requires=requires)
    assert note in locked(stack, f"cuda: 13.0\npip: [{pip}]")
    assert stack.locked("pypi")["nvidia-cuda-runtime"] == "13.0.1"


def test_a_cpu_cell_is_told_what_pypis_torch_costs(stack):
    assert "of NVIDIA's wheels into this CPU cell" in locked(stack, "pip: [torch]")


@pytest.mark.parametrize(("cuda", "version"), [("12.4", "2.5.1+cu124"), ("11.8", "2.5.1+cu118"), ("none", "2.5.1+cpu")])
def test_pytorchs_index_gives_the_cells_variant_and_none_of_its_old_copies(stack, repository, cuda, version):
    own = repository.part("pytorch")
    for variant in ("cpu", "cu118", "cu124", "rocm6.2"):
        own.wheel("torch", f"2.5.1+{variant}", requires=["requests"])
    own.wheel("requests", "2.28")
    repository.wheel("requests", "2.32")
    (own.folder / "whl").symlink_to("simple")
    locked(stack, f"cuda: {cuda}\npip: [--extra-index-url {own.url}/whl, torch]")
    assert stack.locked("pypi") == {"requests": "2.32", "torch": version}


def test_a_step_along_an_axis_moves_no_other_pin(stack, repository):
    repository.wheel("six")
    repository.conda("git")
    locked(stack, "pytorch: 2.5\nfrom_pypi: [pytorch]\nconda: [git]\npip: [six]")
    first = stack.lock_file
    repository.wheel("six", "2.0")
    repository.conda("git", "2.0")
    stack.edit("pytorch: 2.5", "pytorch: '2.10'")
    stack.envkiln("lock")
    first.unlink()
    assert [stack.locked("pypi")["torch"], stack.locked("pypi")["six"], stack.locked("conda")["git"]] == [
        "2.10.0",
        "1.0",
        "1.0",
    ]


@pytest.mark.parametrize(
    ("keys", "hint", "old", "new"),
    [
        ("conda: [pytorch-cuda=11.8]", "write `cuda: 11.8`", "conda: [pytorch-cuda=11.8]", "cuda: 11.8"),
        ("conda: [timm]", "write `pip: [timm]`", "conda:", "pip:"),
        ("cuda: 12.9\npytorch: '2.10'", "`from_pypi: [pytorch]`", "cuda: 12.9", "cuda: 12.9\n    from_pypi: [pytorch]"),
        (
            "cuda: 12.4\npytorch: '2.10'",
            "`from_pypi: [pytorch]` and `cuda: 12.",
            "cuda: 12.4",
            "cuda: 12.8\n    from_pypi: [pytorch]",
        ),
    ],
)
def test_following_a_hint_locks(stack, repository, keys, hint, old, new):
    conda_torch(repository, "2.10.0")
    assert hint in refused(stack, keys).splitlines()[-1]
    stack.edit(old, new)
    stack.envkiln("lock")


@pytest.mark.parametrize("local", ["cu12torch2.5cxx11abifalse", "pt25cu124", "torch251cu124"])
def test_a_wheel_gets_the_torch_that_its_version_names(stack, repository, local):
    linking(repository, "attention", f"2.7+{local}", "libtorch.so", requires=["torch"])
    locked(stack, "cuda: 12.9\npip: [attention]")
    assert stack.locked("pypi")["torch"] == "2.5.1"


def test_an_old_wheel_gets_the_torch_of_its_day(stack, repository):
    linking(repository, "torchcodec", "0.1", "libtorch.so")
    with_dates(repository, {"torch-2.5": "2024-10-29", "torchcodec": "2024-12-01", "torch-2.1": "2026-01-20"})
    locked(stack, "pip: [torch, torchcodec==0.1]")
    assert stack.locked("pypi")["torch"] == "2.5.1"


def test_pypis_early_torch_is_for_the_cuda_that_it_holds(stack, repository):
    repository.wheel("torch", "1.12.1")
    assert "is for CUDA 10.2" in refused(stack, "cuda: 11.8\npip: [torch==1.12.1]")


def test_an_axis_is_neither_excluded_nor_overridden(stack):
    locked(stack, "pytorch: 2.5\nfrom_pypi: [pytorch]\npip: [timm]\npip_exclude: [torch]")
    assert (stack.locked("pypi")["torch"], stack.locked("pypi")["torchvision"]) == ("2.5.1", "0.20.1")
    assert "torch==2.5.*" in refused(stack, "pip_overrides: [torch==2.10.0]")


def test_a_package_that_moves_from_condas_list_to_pips_comes_from_pypi(stack, repository):
    conda_torch(repository, "2.10.0")
    repository.conda_python("peft", "0.5", depends=["pytorch"])
    repository.wheel("peft", requires=["torch"])
    locked(stack, "pytorch: '2.10'\nconda: [peft]")
    stack.edit("conda: [peft]", "pip: [peft]")
    stack.envkiln("lock")
    assert stack.locked("pypi") == {"peft": "1.0"}


def test_a_cpu_build_leaves_a_cuda_cell_with_the_line_that_named_it(stack, repository):
    for variant in ("cpu", "cu124"):
        repository.wheel("kernels", f"1.0+{variant}")
    locked(stack, "cuda: 12.4\npip: [kernels==1.0+cpu]")
    stack.edit("+cpu", "")
    stack.envkiln("lock")
    assert stack.locked("pypi") == {"kernels": "1.0+cu124"}


def test_a_wheel_never_lies_over_condas_build_of_its_module(onnx, repository):
    repository.conda_python("onnxruntime")
    assert "would get onnxruntime twice" in refused(onnx, "cuda: 12.4\nconda: [onnxruntime]\npip: [onnxruntime-gpu]")
    locked(onnx, "pip_exclude: [onnxruntime-gpu]")


def test_parts_of_one_release_that_share_files_are_all_installed(made_up, repository):
    for name in ("flow_skinny", "flow_tracing"):
        repository.wheel(name, files={"flow/__init__.py": "VERSION = 1", f"flow/{name}.py": ""})
    locked(made_up, "pip: [flow-skinny, flow-tracing]")
    assert not any("replaced_by" in wheel for wheel in lock_of(made_up)["pypi"])
