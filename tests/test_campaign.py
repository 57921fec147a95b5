"""Seeded faults, on this machine and in a registry. Each ends in the right result or a clear error."""

import json
import os
import subprocess
import sys
from collections import Counter

import pytest

from envkiln import EnvkilnError
from support.registry_campaign import RegistryCampaign
from support.workspace import CHECKOUT

FAULTS, AT_A_TIME = 1000, 125
FAULTS_IN_THE_REGISTRY = 200


@pytest.mark.slow
@pytest.mark.parametrize("first", range(0, FAULTS, AT_A_TIME))
def test_faults(bwrap, crane, tmp_path, first):
    """The next run must succeed too. `pytest -rP` prints the counts."""
    (disk := tmp_path / "disk").mkdir()
    small_disk = [bwrap, "--dev-bind", "/", "/", "--size", str(16 << 20), "--tmpfs", disk]
    paths = [*map(str, (CHECKOUT / "src", CHECKOUT / "tests", CHECKOUT / "scripts"))]
    command = [*small_disk, sys.executable, "-m", "support.campaign", disk, tmp_path, crane, str(first), str(AT_A_TIME)]
    printed = subprocess.check_output(command, env=os.environ | {"PYTHONPATH": os.pathsep.join(paths)}, text=True)
    cases = [json.loads(line) for line in printed.splitlines()]
    assert [case for case in cases if case[-1].startswith("WRONG")] == []
    assert len(cases) == AT_A_TIME
    print(dict(Counter(f"{fault}: {outcome}" for _, _, fault, outcome in cases)))


@pytest.mark.slow
@pytest.mark.needs("docker-registry")
def test_faults_in_the_registrys_layers_and_records(with_shell, repository, real_registry):
    campaign, outcomes = RegistryCampaign(with_shell, repository, real_registry), Counter()
    for seed in range(FAULTS_IN_THE_REGISTRY):
        try:
            outcomes[campaign.inject(seed)] += 1
        except (AssertionError, EnvkilnError) as error:
            outcomes[f"WRONG for seed {seed}: {error}"] += 1
    assert outcomes.keys() == {"right", "clear error"}
    print(dict(outcomes))
