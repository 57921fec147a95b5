"""`jit`, `rdma` and `efa`. Their own checks do the work, as uid 12345 on a read-only root with no network."""

import shutil

import pytest

from support.packages import commit


def cell(workspace, keys, python="3.12"):
    workspace.write("matrix.yaml", f"environments:\n  one: {{conda_cli: false, python: {python}, {keys}}}\n")


def passed(workspace):
    workspace.envkiln("build")
    names = {result["name"] for result in workspace.json("test") if result["status"] == "passed"}
    return names, workspace.json("audit")["findings"]


@pytest.fixture(autouse=True)
def without_images_afterwards(workspace):
    yield
    shutil.rmtree(workspace.layout, ignore_errors=True)


@pytest.mark.parametrize(
    ("keys", "cause", "hint"),
    [
        ("features: [efa]", "the feature 'efa' is for NCCL", "unless"),
        ("cuda: 12.1, features: [{jit: {gcc: 13}}]", "refuses any after 12", "gcc: 12"),
        ("cuda: 12.1, os: debian-13, features: [jit]", None, None),
    ],
)
def test_what_cant_work_is_refused_before_any_solve(workspace, keys, cause, hint):
    cell(workspace, keys)
    said = workspace.envkiln("list", status=2 if cause else 0).stderr
    assert not cause or (cause in said and hint in said and "matrix.yaml:2:" in said)


def test_an_unknown_network_is_refused(workspace):
    cell(workspace, "cuda: 12.4")
    workspace.write("fleet.yaml", "nodes: {a: {gpu: A100, driver: 550, network: infinband}}")
    assert "did you mean 'infiniband'" in workspace.envkiln("check", status=2).stderr


@pytest.mark.slow
@pytest.mark.mirrors
def test_torch_compile_in_a_cpu_cell(workspace):
    cell(workspace, "pytorch: '2.10', features: [jit]")
    assert "torch.compile gives the eager result" in passed(workspace)[0]


@pytest.mark.slow
@pytest.mark.mirrors
@pytest.mark.parametrize(
    ("keys", "python"),
    [("cuda: 12.8, pytorch: '2.10', from_pypi: [pytorch]", "3.12"), ("cuda: 12.9, pytorch: '2.10'", "3.13")],
)
def test_a_cuda_cell_compiles_without_a_gpu_and_its_nccl_finds_verbs(workspace, keys, python):
    cell(workspace, f"{keys}, features: [jit, rdma]", python)
    names, findings = passed(workspace)
    assert {"cpp_extension compiles a .cu file", "Triton compiles a kernel for sm 80"} <= names
    assert "unstated-need" not in {finding["id"] for finding in findings}


_PLUGIN = {
    "autogen.sh": "#!/bin/sh\nautoreconf --install\n",
    "configure.ac": "AC_INIT([plugin], [1])\nAM_INIT_AUTOMAKE([foreign])\n"
    "LT_INIT\nAC_CONFIG_FILES([Makefile])\nAC_OUTPUT\n",
    "Makefile.am": "lib_LTLIBRARIES = libnccl-net.la\nlibnccl_net_la_SOURCES = net.c\n"
    "libnccl_net_la_LDFLAGS = -avoid-version -lfabric -lhwloc\n",
    "net.c": "#include <hwloc.h>\n#include <rdma/fabric.h>\n"
    "int ncclNetPlugin_v10;\nint versions(void) { return fi_version() + hwloc_get_api_version(); }\n",
}


@pytest.mark.slow
@pytest.mark.mirrors
@pytest.mark.parametrize("cuda", ["12.4", "13.1"])
def test_efa_with_real_libfabric_and_a_stand_in_for_the_plugin(workspace, cuda):
    commit(workspace.path / "plugin", _PLUGIN)
    cell(workspace, f"cuda: {cuda}, bytecode: false, " + "features: [nccl, {efa: {git: ../plugin, ref: main}}]")
    workspace.write("fleet.yaml", "nodes: {p5: {instance: p5.48xlarge, driver: 590}}")
    assert "libfabric has the EFA provider, and NCCL's plugin loads" in passed(workspace)[0]
    assert "NCCL uses EFA" in workspace.json("check")[0]["reason"]
    assert workspace.shell("one", "grep -c cudaMemcpy /usr/local/lib/libfabric.so") != "0"
