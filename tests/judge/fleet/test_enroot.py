"""An image with `rdma` under enroot, on nodes with and without adapters."""

import json
import os
import tarfile

import pytest

from envkiln import Project
from envkiln.model.lock import Lock
from envkiln.model.release import Release, ReleasedImage, write_release
from envkiln.plan.environment import final_env
from support.enroot import Node
from support.gpu_cells import PYTHON
from support.made_up import CELL, put_shell_base
from support.workspace import CHECKOUT

OLD = {"MELLANOX_VISIBLE_DEVICES": "all"}


@pytest.fixture
def node(tmp_path, bwrap):
    return lambda driver: Node(tmp_path / f"node-{driver}", bwrap, driver)


@pytest.fixture
def root(made_up, bwrap, tmp_path):
    """The base of `with_shell`, unpacked."""
    put_shell_base(made_up, bwrap)
    layer = max((made_up.path / "base/blobs/sha256").iterdir(), key=lambda path: path.stat().st_size)
    with tarfile.open(layer) as archive:
        archive.extractall(tmp_path / "root", filter="tar")
    return tmp_path / "root"


def built_variables(workspace):
    workspace.envkiln("build")
    return dict(line.partition("=")[::2] for line in workspace.shell(CELL, "env").splitlines())


def test_an_image_with_rdma_starts_without_infiniband_and_sees_the_adapters_that_a_node_has(made_up, root, node):
    made_up.extend("features: [rdma]")
    variables = built_variables(made_up)
    outcomes = [node(driver).outcome(root, variables) for driver in (None, "mlx5_core", "efa")]
    assert outcomes == ["starts", "rdma", "rdma"]


@pytest.mark.parametrize(
    ("driver", "variables", "restricts_dev", "alone", "by_the_script"),
    [
        (None, OLD, False, "refused", "starts"),
        ("efa", OLD, False, "starts", "rdma"),
        ("mlx5_core", {}, True, "starts", "rdma"),
        (None, {}, True, "starts", "starts"),
    ],
)
def test_the_pyxis_script_asks_for_adapters_only_where_there_are_some(
    made_up, root, node, tmp_path, driver, variables, restricts_dev, alone, by_the_script
):
    verbs = PYTHON.model_copy(update={"name": "rdma-core"})
    lock = Lock(format=1, cell=CELL, platform="linux/amd64", spec="0" * 64, os="debian12", conda=[verbs])
    digest = f"sha256:{'f' * 64}"
    image = ReleasedImage(
        cell=CELL, platform="linux/amd64", cuda=None, digest=digest, references=[f"a.example/b@{digest}"], lock=lock
    )
    write_release(made_up.path / "build/release.json", Release(version="1.0", images=[image]))
    (tmp_path / "job.sh").write_text(made_up.envkiln("use", "--on=pyxis", "--", "true").stdout)
    (tmp_path / "srun").write_text("#!/bin/sh\nenv\n")
    (tmp_path / "srun").chmod(0o755)
    host = node(driver)
    printed = host.on_the_host("bash", tmp_path / "job.sh", env={"PATH": f"{tmp_path}:{os.environ['PATH']}"}).stdout
    job = dict(line.partition("=")[::2] for line in printed.splitlines())
    assert host.outcome(root, variables, restricts_dev=restricts_dev) == alone
    assert host.outcome(root, variables, restricts_dev=restricts_dev, job=job) == by_the_script


@pytest.mark.parametrize(
    ("keys", "severity", "verdict"),
    [
        ("runtime: enroot", "error", "wont-run"),
        ("runtime: enroot, network: infiniband", "warning", "runs"),
        ("runtime: docker", "warning", "runs"),
    ],
)
def test_audit_and_check_name_the_variable(made_up, keys, severity, verdict):
    made_up.extend(f"env: {json.dumps(OLD)}")
    made_up.write("fleet.yaml", f"nodes: {{one: {{{keys}}}}}")
    made_up.envkiln("build")
    findings = made_up.json("audit", CELL, status=int(severity == "error"))["findings"]
    (finding,) = (one for one in findings if one["id"] == "mellanox-variable")
    assert finding["severity"] == severity and "envkiln lock --upgrade" in finding["message"]
    assert made_up.json("check", status=int(verdict != "runs"))[0]["verdict"] == verdict


def test_the_pyxis_profile_fails_an_image_with_the_variable(made_up, root):
    made_up.extend(f"env: {json.dumps(OLD)}")
    made_up.envkiln("build")
    results = {one["name"]: one for one in made_up.json("test", "--profile=pyxis", status=1)}
    assert "/sys/class/infiniband" in results["it starts on a node without InfiniBand"]["message"]


def test_every_shipped_cell_starts_on_a_node_without_infiniband(root, node):
    for cell in Project(CHECKOUT / "environments/matrix.yaml").cells():
        assert node(None).outcome(root, final_env(cell, {}, {})) == "starts", cell.name
