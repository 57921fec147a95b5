import pytest

from envkiln.spec.fleet import read_fleet
from support.images import GPU_ENV, fatbin

OPS = "/usr/lib/libops.so"
SITE = "/usr/lib/python3.12/site-packages"
LENIENT = GPU_ENV | {"NVIDIA_REQUIRE_CUDA": "cuda>=11.0"}


@pytest.fixture
def fleet(tmp_path):
    def of(*nodes):
        lines = [f"  n{number}: {{gpu: {node}}}" for number, node in enumerate(nodes)]
        (tmp_path / "fleet.yaml").write_text("\n".join(["nodes:", *lines]))
        return read_fleet(tmp_path / "fleet.yaml")

    return of


@pytest.mark.parametrize(
    ("code", "ptx", "gpu", "expected"),
    [
        ([70, 80], [], "A10G, driver: 550", []),
        ([70, 80], [], "H100, driver: 550", [("gpu-unsupported", "error", OPS)]),
        ([70, 80], [80], "H100, driver: 550", [("gpu-through-ptx", "warning", OPS)]),
        ([70, 80], [80], "H100, driver: 535", [("gpu-unsupported", "error", OPS)]),
        ([80], [80], "V100, driver: 550", [("gpu-unsupported", "error", OPS)]),
        (["90a"], ["90a"], "H100, driver: 550", []),
        (["90a"], ["90a"], "B200, driver: 580", [("gpu-unsupported", "error", OPS)]),
        ([70], [], "V100, driver: 470", [("driver-too-old", "error", OPS)]),
        ([37], [], "K80, driver: 470", [("driver-too-old", "error", OPS), ("gpu-unsupported", "error", OPS)]),
        ([70], [], "V100, driver: 590", [("wrong-driver", "error", OPS)]),
        ([100], [], "B200, driver: 550", [("wrong-driver", "error", OPS)]),
    ],
)
def test_kernels_against_a_node(root, found, fleet, code, ptx, gpu, expected):
    root.cuda_library(OPS, fatbin(code, ptx))
    assert found(root, env=LENIENT, fleet=fleet(gpu)) == expected


def test_gpu_nodes_that_all_have_another_architecture_draw_a_warning(root, found, fleet):
    root.cuda_library(OPS, fatbin([90]))
    nodes = fleet("none", "H100, driver: 550, cpu: arm64")
    assert found(root, env=LENIENT, fleet=nodes) == [("wrong-architecture", "warning", "platform")]


def test_losing_some_nodes_is_only_a_warning(root, audit, fleet):
    root.cuda_library(OPS, fatbin([80]), fatbin([86]))
    result = audit(root, env=LENIENT, fleet=fleet("V100, driver: 550", "A100, driver: 550"))
    [finding] = result.findings
    assert finding.severity == "warning" and "V100" in finding.problem and "sm 80, 86" in finding.problem
    assert result.as_json()["kernels"] == {OPS: {"sm": [80, 86], "ptx": []}}


def test_a_node_that_excepts_the_cell_is_left_out(root, found, fleet):
    root.cuda_library(OPS, fatbin([80]))
    nodes = fleet("V100, driver: 550, except: [train]", "A100, driver: 550")
    assert found(root, env=LENIENT, fleet=nodes, name="train:new") == []
    assert found(root, env=LENIENT, fleet=nodes, name="other:new") == [("gpu-unsupported", "warning", OPS)]


def test_the_empty_cubin_of_nvccs_link_step_needs_no_gpu(root, audit, fleet):
    root.cuda_library(OPS, fatbin([52], payload=b"\x7fELF.nv.info"))
    result = audit(root, env=GPU_ENV, fleet=fleet("A100, driver: 550"))
    assert result.kernels[OPS].sm == [52] and not result.findings


def test_cuffts_one_sm_is_not_held_against_a_gpu(root, found, fleet):
    root.cuda_library("/usr/lib/libcufft.so.11", fatbin([52]))
    assert found(root, env=GPU_ENV, fleet=fleet("A100, driver: 550")) == []


def test_a_runtime_that_is_named_for_its_major_is_taken_to_be_the_declared_one(root, audit):
    root.library("/usr/lib/libcudart.so.12")
    assert audit(root, env=GPU_ENV).cuda == "12.4"
    assert audit(root, env=GPU_ENV | {"CUDA_VERSION": "11.8"}).cuda == "12"


def test_a_container_that_the_runtime_refuses(root, found, fleet):
    refused = [("container-refused", "error", "ENV NVIDIA_REQUIRE_CUDA")]
    assert found(root, env=GPU_ENV, fleet=fleet("A100, driver: 535, container_toolkit: 1.17")) == refused
    widened = GPU_ENV | {"NVIDIA_REQUIRE_CUDA": "cuda>=12.4 brand=tesla,driver>=535,driver<536"}
    assert found(root, env=widened, fleet=fleet("A100, driver: 535")) == []


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("NVIDIA_VISIBLE_DEVICES", "", ("nvidia-variable", "warning")),
        ("NVIDIA_DRIVER_CAPABILITIES", "", ("nvidia-variable", "warning")),
        ("NVIDIA_DRIVER_CAPABILITIES", "utility,video", ("nvidia-variable", "error")),
        ("NVIDIA_REQUIRE_CUDA", "", ("nvidia-variable", "warning")),
        ("LD_LIBRARY_PATH", "/opt/lib", ("gke-paths", "warning")),
        ("PATH", "/usr/bin", ("gke-paths", "note")),
    ],
)
def test_variables(root, found, name, value, expected):
    assert found(root, env=GPU_ENV | {name: value}) == [(*expected, f"ENV {name}")]
    assert found(root, env=GPU_ENV) == found(root, env={}) == []


@pytest.mark.parametrize(
    ("path", "template", "cpu"),
    [
        ("torch/version.py", "debug = False\ncuda: Optional[str] = {!r}\nhip: Optional[str] = None\n", None),
        (
            "tensorflow/python/platform/build_info.py",
            "build_info = collections.OrderedDict([('cuda_version', {0!r}), ('is_cuda_build', {1})])",
            "",
        ),
    ],
)
def test_frameworks(root, found, path, template, cpu):
    def with_build(cuda, env=GPU_ENV):
        root.write(f"{SITE}/{path}", template.format(cuda, bool(cuda)))
        return [finding[:2] for finding in found(root, env=env) if finding[2] == f"{SITE}/{path}"]

    assert with_build(cpu) == [("cpu-framework", "error")]
    assert with_build(cpu, env={}) == with_build("12.1") == []
    assert with_build("11.8") == [("cuda-mismatch", "error")]
    root.library(f"{SITE}/nvidia/cuda_runtime/lib/libcudart.so.11.0")
    assert with_build("11.8") == [("cuda-mismatch", "warning")]
