"""1,000 seeded faults. Each ends in the right result or a clear error, and the next run succeeds."""

import json
import os
import subprocess
import sys
from collections import Counter

import pytest

from support.workspace import CHECKOUT

FAULTS, AT_A_TIME = 1000, 125


@pytest.mark.slow
@pytest.mark.parametrize("first", range(0, FAULTS, AT_A_TIME))
def test_faults(bwrap, crane, tmp_path, first):
    """`pytest -rP` prints the counts."""
    (disk := tmp_path / "disk").mkdir()
    small_disk = [bwrap, "--dev-bind", "/", "/", "--size", str(16 << 20), "--tmpfs", disk]
    paths = [*map(str, (CHECKOUT / "src", CHECKOUT / "tests", CHECKOUT / "scripts"))]
    command = [*small_disk, sys.executable, "-m", "support.campaign", disk, tmp_path, crane, str(first), str(AT_A_TIME)]
    printed = subprocess.check_output(command, env=os.environ | {"PYTHONPATH": os.pathsep.join(paths)}, text=True)
    cases = [json.loads(line) for line in printed.splitlines()]
    assert [case for case in cases if case[-1].startswith("WRONG")] == []
    assert len(cases) == AT_A_TIME
    print(dict(Counter(f"{fault}: {outcome}" for _, _, fault, outcome in cases)))
