"""The transport that NCCL will use on each network."""

import pytest

from envkiln.spec.fleet import read_fleet
from support.efa import with_efa
from support.images import GPU_ENV


def with_verbs(root):
    root.library("/usr/lib/libibverbs.so.1")
    root.write("/etc/libibverbs.d/mlx5.driver", "driver mlx5")


@pytest.mark.parametrize(
    ("node", "add", "before", "after"),
    [
        ("gpu: H100, network: infiniband", with_verbs, "TCP", "verbs"),
        ("instance: a4-highgpu-8g", with_verbs, "TCP", "verbs"),
        ("instance: p5.48xlarge", with_efa, "TCP", "EFA"),
        ("instance: p5.48xlarge", with_verbs, "TCP", "TCP"),
        ("gpu: H100, network: slingshot", with_efa, "the plugin that the host mounts", "TCP"),
    ],
)
def test_a_fall_back_to_tcp_is_named(root, audit, tmp_path, node, add, before, after):
    (tmp_path / "fleet.yaml").write_text(f"nodes: {{one: {{driver: 580, {node}}}}}")
    fleet = read_fleet(tmp_path / "fleet.yaml")
    root.library("/usr/lib/libnccl.so.2")
    for expected in (before, after):
        audited = audit(root, env=GPU_ENV, fleet=fleet)
        assert fleet.nodes[0].transport(audited.network_parts, GPU_ENV).name == expected
        assert [finding.id for finding in audited.findings] == (["nccl-falls-back"] if expected == "TCP" else [])
        add(root)
