import os
import re
import shutil
import subprocess
import sys

import pytest

from envkiln.store.fetch.mirrors import index_urls
from support.packages import git
from support.workspace import CHECKOUT


@pytest.fixture(params=["wheel", "git"])
def installed(request, tmp_path):
    """The folder of programs of a new environment, into which the last commit is installed as a user would."""
    git(tmp_path, "clone", CHECKOUT, clone := tmp_path / "clone")
    package = f"git+{clone.as_uri()}"
    if request.param == "wheel":
        subprocess.run([sys.executable, "-m", "build", "--outdir", tmp_path, clone], check=True)
        package = next(tmp_path.glob("*.whl"))
    subprocess.run([sys.executable, "-m", "venv", venv := tmp_path / "venv"], check=True)
    subprocess.run([venv / "bin/pip", "install", "--quiet", "--no-compile", package], check=True)
    shutil.rmtree(clone)
    return venv / "bin"


@pytest.mark.slow
@pytest.mark.mirrors
@pytest.mark.needs("docker-registry")
def test_the_tutorials_commands_end_in_two_published_images(workspace, real_registry, installed):
    commands = "".join(re.findall(r"```sh\n(.*?)```", (CHECKOUT / "docs/start/tutorial.md").read_text(), re.DOTALL))
    env = {"REGISTRY": real_registry.address, "PATH": f"{installed}:{os.environ['PATH']}"}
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


@pytest.mark.slow
@pytest.mark.mirrors
@pytest.mark.parametrize("installed", ["wheel"], indirect=True)
def test_the_hint_for_a_missing_library_works_without_pip_as_after_uv_tool_install(installed):
    subprocess.run([installed / "pip", "uninstall", "--quiet", "--yes", "pip"], check=True)
    script = "from envkiln.base.installing import install_hint; print(install_hint('envkiln[slurm]').split('`')[1])"
    command = subprocess.check_output([installed / "python", "-c", script], text=True)
    index = {"UV_DEFAULT_INDEX": index_urls(())[-1], "UV_SYSTEM_CERTS": "1"}
    subprocess.run(command, shell=True, check=True, env=os.environ | index)
    subprocess.run([installed / "python", "-c", "import envkiln.build.slurm.client"], check=True)


@pytest.mark.slow
@pytest.mark.mirrors
@pytest.mark.parametrize("installed", ["wheel"], indirect=True)
def test_the_wheel_has_the_files_that_features_copy(workspace, installed):
    script = """envkiln init && envkiln build && envkiln run starter -- python -c 'import numpy'
        echo '    features: [nss, profiler]' >>environments/matrix.yaml && envkiln build && envkiln test"""
    env = workspace.variables({"PATH": f"{installed}:{os.environ['PATH']}"})
    subprocess.run(["bash", "-ec", script], cwd=workspace.path, env=env, check=True)
