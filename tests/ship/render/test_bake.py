import json
import re
import subprocess

import pytest

from envkiln.ship.render.bake import bake_file

# The group of the last has the name of the target of the one before it.
ENVIRONMENTS = ["b.c", "b_c", "d.e", "all-x", "x-py3_12-cpu-amd64"]


@pytest.fixture
def text(workspace):
    workspace.write("matrix.yaml", json.dumps({"environments": {name: {"python": "3.12"} for name in ENVIRONMENTS}}))
    return bake_file(workspace.project.cells())


def test_no_two_blocks_share_a_name_and_only_those_that_would_are_renamed(text):
    names = re.findall(r'^(?:group|target) "(.*)"', text, re.MULTILINE)
    assert len(set(names)) == len(names) == 1 + 2 * len(ENVIRONMENTS)
    assert {"all-d_e", "d_e-py3_12-cpu-amd64"} <= set(names)


@pytest.mark.slow
@pytest.mark.needs("docker-buildx")
def test_bake_finds_a_target_for_each_cell(text, tmp_path):
    (tmp_path / "docker-bake.hcl").write_text(text)
    targets = json.loads(subprocess.check_output(["docker-buildx", "bake", "--print"], cwd=tmp_path))["target"]
    assert sorted(target["tags"][0].partition(":")[0] for target in targets.values()) == sorted(ENVIRONMENTS)
