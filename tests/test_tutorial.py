import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from support.workspace import CHECKOUT


@pytest.mark.slow
@pytest.mark.mirrors
@pytest.mark.needs("docker-registry")
def test_the_tutorials_commands_end_in_two_published_images(workspace, real_registry):
    commands = "".join(re.findall(r"```sh\n(.*?)```", (CHECKOUT / "docs/start/tutorial.md").read_text(), re.DOTALL))
    env = {"REGISTRY": real_registry.address, "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    done = subprocess.run(
        ["bash", "-euc", commands],
        cwd=workspace.path,
        env=workspace.variables(real_registry.env | env),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert ", 0 failed" in done.stdout
    assert "pytorch2.10-py3.12-cpu" in real_registry.tags("ml/digits")
    assert real_registry.tags("team/plots") == ["pytorch2.10-py3.12-cpu"]
