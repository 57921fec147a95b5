"""Real containerd and SOCI start our images lazily. An index that they ignore is a silent full pull, so bytes count."""

import os
import shutil

import pytest

from benchmark.node import PROGRAMS, node_beside
from support.workspace import CHECKOUT

pytestmark = [pytest.mark.slow, pytest.mark.needs(*PROGRAMS)]

MATRIX = """\
environments:
  odd:
    python: 3.12
    conda_cli: false
    pip: [scipy]
    run:
      - |
        rm /usr/bin/tac; rm -r /usr/share/doc; mkdir /usr/share/doc
        python -c 'import random; open("/big", "wb").write(random.Random(1).randbytes(5_000_000))'
        chown 12:34 /big; chmod 6750 /big; ln /big /usr/share/doc/hard; ln -s /big /soft
"""
LISTING = """
find / -xdev -mindepth 1 \\( -type d -printf '%p %m %U:%G\\n' -o -printf '%p %y %m %U:%G %s %T@ %l\\n' \\)
find / -xdev -type f -print0 | xargs -0 sha256sum
"""


def compare_with_a_full_pull(workspace, registry, cell, job):
    if os.geteuid():
        pytest.fail("not checked: containerd needs root")
    (built,) = workspace.json("build", cell, "--relock-missing")
    workspace.envkiln("test", cell)
    workspace.envkiln("publish", cell, "--to", registry.address, "--lazy", env=registry.env)
    listings = []
    for lazily in (True, False):
        with node_beside(registry.folder / "data") as node:
            node.pull(cell, lazily=lazily)
            node.run(cell, "python", "-c", job, lazily=lazily)
            assert node.fetched < 0.4 * built["size"] if lazily else node.fetched > built["size"]
            listings.append(node.run(cell, "bash", "-eo", "pipefail", "-c", LISTING, lazily=lazily).splitlines())
    assert set(listings[0]) ^ set(listings[1]) == set()
    return listings[0]


def test_whiteouts_links_modes_and_owners_are_those_of_a_full_pull(workspace, real_registry):
    workspace.write("matrix.yaml", MATRIX)
    listing = compare_with_a_full_pull(workspace, real_registry, "odd:py3.12-cpu", "import scipy")
    assert any(line.startswith("/usr/share/doc/hard f 6750 12:34 5000000 ") for line in listing)
    assert not any(line.startswith(("/usr/bin/tac ", "/usr/share/doc/bash")) for line in listing)


def test_every_file_of_a_shipped_cell_is_that_of_a_full_pull(workspace, real_registry):
    shutil.copytree(CHECKOUT / "environments", workspace.path / "environments")
    listing = compare_with_a_full_pull(workspace, real_registry, "train:pytorch2.10-py3.12-cpu", "import torch")
    assert len(listing) > 100_000
