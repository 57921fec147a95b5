"""What `check` and `audit` say where drivers, runtimes and AWS's plugin are stricter or laxer than they seem."""

import pytest

from envkiln.image.labels import REPRODUCIBLE, TITLE, USES
from envkiln.model.lock import Lock
from support.efa import with_efa
from support.gpu_cells import put_built

SITE = "/usr/lib/python3.11/site-packages"


def built(workspace, keys, node, add=lambda root: None, uses=""):
    """The lock is of edition 2, which the last release wrote."""
    workspace.write("matrix.yaml", f"environments: {{a: {{python: 3.11, uses: [{uses}], {keys}}}}}")
    workspace.write("fleet.yaml", f"nodes: {{one: {{{node}}}}}")
    cell = workspace.project.cell("a")
    lock = Lock(format=1, os="debian-12", cell=cell.name, platform=cell.platform.name, spec="0" * 64)
    workspace.project.locks.write(cell, lock.in_edition(2))
    labels = {TITLE: cell.name, REPRODUCIBLE: "true", USES: uses}
    put_built(workspace, "a", code=[75, 80, 90, 100], add=lambda root: add(root.add_libc()), labels=labels)


def checked(workspace, verdict):
    (found,) = workspace.json("check", status=int(verdict != "runs"))
    assert found["verdict"] == verdict, found["reason"]
    return found["reason"]


def audited(workspace, name, status):
    findings = workspace.json("audit", workspace.project.cell("a").name, status=status)["findings"]
    return {one["severity"]: one["message"] for one in findings if one["id"] == name}


@pytest.mark.parametrize(
    ("instance", "parts", "lacking"),
    [
        ("p6-b200", {}, None),
        ("p4d", {"rdma_core": 44, "compiled_with": 44, "interface": 8}, None),
        ("p5", {"rdma_core": 44, "compiled_with": 44}, "RDMA write"),
        ("p5", {"compiled_with": 44}, "RDMA write"),
        ("p6-b200", {"interface": 8}, "doesn't support P6"),
        ("p4d", {"runtime": "libcudart.so.12"}, "no libcudart.so"),
    ],
)
def test_nccl_is_said_to_use_efa_only_where_the_plugin_can(workspace, instance, parts, lacking):
    def add(root):
        root.library("/usr/lib/libnccl.so.2")
        with_efa(root, **parts)

    built(workspace, "cuda: 12.8", f"instance: {instance}, driver: 580", add)
    reason = checked(workspace, "runs")
    assert ("NCCL uses EFA" in reason) == (not lacking) and (lacking or "") in reason
    error = audited(workspace, "efa-incomplete", status=int(bool(lacking))).get("error")
    assert not lacking or (lacking in error and "envkiln lock --upgrade" in error)


@pytest.mark.parametrize(
    ("variable", "runtime"),
    [
        ("NCCL_NET: Socket", "docker"),
        ("NCCL_NET_PLUGIN: none", "docker"),
        ("FI_PROVIDER: ^efa", "docker"),
        ("MELLANOX_VISIBLE_DEVICES: all", "enroot"),
    ],
)
def test_a_variable_can_keep_nccl_off_efa(workspace, variable, runtime):
    def add(root):
        root.library("/usr/lib/libnccl.so.2")
        with_efa(root)

    built(workspace, f"cuda: 12.8, env: {{{variable}}}", f"instance: p5, driver: 580, runtime: {runtime}", add)
    reason = checked(workspace, "runs")
    assert "falls back to TCP" in reason and variable.partition(":")[0] in reason


@pytest.mark.parametrize(
    ("keys", "refusal"),
    [
        ("cuda: 13.1, features: [{efa: {ref: v1.13.2-aws}}]", "only 1.17 and later compile for CUDA 13.1"),
        ("cuda: 13.1, features: [{efa: {ref: v1.9.2-aws}}]", "only 1.17 and later"),
        ("cuda: 11.8, features: [efa]", "needs CUDA 12 or later"),
        ("cuda: 13.1, features: [efa]", None),
        ("cuda: 12.4, features: [{efa: {ref: v1.13.2-aws}}]", None),
    ],
)
def test_efa_refuses_a_plugin_that_does_not_compile_for_the_cells_cuda(workspace, keys, refusal):
    workspace.write("matrix.yaml", f"environments: {{a: {{python: 3.12, {keys}}}}}")
    assert (refusal or "") in workspace.envkiln("list", status=2 if refusal else 0).stderr


def with_triton(root, version="2.3.1"):
    root.write(ptxas := f"{SITE}/triton/third_party/cuda/bin/ptxas", "a program")
    root.distribution(SITE, "triton", ptxas, version=version)


@pytest.mark.parametrize(
    ("driver", "uses", "env", "verdict", "severity"),
    [
        (470, "compile", "", "wont-run", "error"),
        (470, "", "", "runs", "note"),
        (535, "compile", "", "runs", None),
        (470, "compile", "TRITON_PTXAS_PATH: /opt/ptxas", "runs", None),
    ],
)
def test_tritons_own_assembler_needs_a_cuda_12_driver(workspace, driver, uses, env, verdict, severity):
    built(workspace, f"cuda: 11.8, env: {{{env}}}", f"gpu: T4, driver: {driver}", with_triton, uses)
    assert ("need driver 525" in checked(workspace, verdict)) == bool(severity)
    assert list(audited(workspace, "driver-too-old", status=int(severity == "error"))) == [severity] * bool(severity)


@pytest.mark.parametrize(
    ("keys", "verdict", "severity"),
    [
        ("runtime: containerd", "unknown", "warning"),
        ("runtime: containerd, container_toolkit: 1.18.2", "runs", None),
        ("runtime: containerd, container_toolkit: 1.17", "wont-run", "error"),
        ("runtime: docker 28, container_toolkit: 1.18", "wont-run", "error"),
        ("runtime: enroot, container_toolkit: 1.18", "wont-run", "error"),
    ],
)
def test_a_requirement_refuses_an_image_only_where_it_is_read(workspace, keys, verdict, severity):
    built(workspace, "cuda: 12.4, env: {NVIDIA_REQUIRE_CUDA: cuda>=12.4}", f"gpu: A100, driver: 535, {keys}")
    assert ("`container_toolkit`" in checked(workspace, verdict)) == (verdict == "unknown")
    assert list(audited(workspace, "container-refused", status=int(severity == "error"))) == [severity] * bool(severity)


def test_the_audit_names_an_earlier_editions_requirement_for_a_new_toolkit(workspace):
    built(workspace, "cuda: 13.5", "gpu: H100, driver: 580, runtime: enroot")
    assert "envkiln lock --upgrade" in audited(workspace, "container-refused", status=1)["error"]
    assert "driver>=580" in audited(workspace, "nvidia-variable", status=1)["warning"]


def test_an_unknown_toolkit_needs_the_driver_of_the_one_before_it(workspace):
    built(workspace, "cuda: 13.9", "gpu: H100, driver: 550, runtime: apptainer")
    assert "CUDA 13.9 needs driver 580" in checked(workspace, "wont-run")


@pytest.mark.parametrize(
    ("keys", "node"),
    [
        ("rocm: 6.2", ""),
        ("cuda: rocm6.2", ""),
        ("pytorch: 2.4+rocm6.1", ""),
        ("features: [rocm]", ""),
        ("", "gpu: MI300X"),
        ("", "gpu: AMD Instinct MI250, driver: 6.8.5"),
        ("", "gpu: Intel Arc Pro A40, driver: 101"),
        ("", "gpu: Gaudi3"),
        ("", "tpu: v5e"),
    ],
)
def test_another_makers_hardware_is_not_taken_for_a_typing_error(workspace, keys, node):
    workspace.write("matrix.yaml", f"environments: {{a: {{python: 3.12, {keys}}}}}")
    workspace.write("fleet.yaml", f"nodes: {{one: {{{node}}}}}")
    said = workspace.envkiln("check", status=2).stderr
    assert "only NVIDIA GPUs" in said and "`gpu: none`" in said and "did you mean" not in said
    workspace.write("matrix.yaml", "environments: {a: {python: 3.12, cuda: none}}")
    workspace.write("fleet.yaml", "nodes: {one: {gpu: none}}")
    workspace.envkiln("check")
