"""A cell gets zstd only if its whole fleet is known to read it, and its lock says so."""

import json

import pytest

from envkiln.store.cache import Cache
from envkiln.tools import tool
from support.made_up import in_edition


def fleet(workspace, *runtimes):
    nodes = {f"n{n}": {"cpu": "amd64"} | ({"runtime": one} if one else {}) for n, one in enumerate(runtimes)}
    workspace.write("fleet.yaml", json.dumps({"nodes": nodes}))


def compression(workspace, *flags):
    workspace.envkiln("build", *flags)
    project = workspace.project
    # The first layer is the base image's.
    (kind,) = {layer.media_type.rpartition("+")[2] for layer in project.images.current(project.cells()[0]).layers[1:]}
    return kind


@pytest.mark.parametrize(
    ("runtimes", "expected"),
    [
        (["containerd 1.7", "docker 23", "enroot 4.0.1"], "zstd"),
        (["containerd 2.1", "docker 20.10"], "gzip"),
        (["containerd 2.1", "soci 0.14"], "gzip"),
        (["containerd 2.1", "kubernetes 1.33"], "gzip"),
        (["containerd 2.1", "containerd"], "gzip"),
        (["containerd 2.1", None], "gzip"),
        (["containerd 1"], "gzip"),
    ],
)
def test_zstd_is_the_default_only_if_every_node_states_a_version_that_reads_it(made_up, runtimes, expected):
    fleet(made_up, *runtimes)
    assert compression(made_up) == json.loads(made_up.lock_file.read_text()).get("compression", "gzip") == expected


def test_a_change_to_the_fleet_changes_no_image_until_it_is_locked_which_needs_no_solve(made_up):
    assert compression(made_up) == "gzip"
    fleet(made_up, "containerd 2.1")
    assert "now reads zstd" in made_up.envkiln("build", "--frozen", status=2).stderr
    assert "+the fleet's choice of zstd" in made_up.envkiln("lock", env={"ENVKILN_OFFLINE": "1"}).stdout
    assert compression(made_up, "--frozen") == "zstd"

    fleet(made_up, "containerd 2.1", "docker 20.10")
    assert [one["verdict"] for one in made_up.json("check", status=1)] == ["runs", "wont-run"]
    assert "not every node" in made_up.envkiln("build", "--frozen", status=2).stderr
    assert compression(made_up) == "gzip"


def test_the_spec_wins_and_an_earlier_edition_keeps_gzip(made_up):
    in_edition(made_up, 2)
    fleet(made_up, "containerd 2.1")
    assert compression(made_up, "--frozen") == "gzip"
    made_up.envkiln("lock", "--upgrade")
    assert compression(made_up, "--frozen") == "zstd"
    made_up.extend("compression: gzip")
    assert compression(made_up) == "gzip"


def test_a_cell_that_extends_another_follows_the_fleet_too(made_up):
    made_up.matrix.write_text(made_up.matrix.read_text() + "  child: {extends: fake}\n")
    fleet(made_up, "containerd 2.1")
    made_up.envkiln("lock")
    assert [json.loads(path.read_text())["compression"] for path in made_up.path.glob("*/locks/*/*.json")] == [
        "zstd"
    ] * 2


@pytest.mark.mirrors
def test_the_fleets_choice_does_not_reach_a_squashfs_which_the_kernel_reads(made_up, cache_path):
    fleet(made_up, "enroot 4.0")
    made_up.env["ENVKILN_MKSQUASHFS"] = str(tool("mksquashfs", Cache(cache_path)))
    assert compression(made_up) == "zstd"
    made_up.envkiln("export", "--format=sqsh", "--to=image.sqsh")
    gzip_id = 1
    assert (made_up.path / "image.sqsh").read_bytes()[20] == gzip_id
