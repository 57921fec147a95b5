"""Real uv, Poetry, pixi and conda-lock lock real packages, and the image has exactly what they locked."""

import json
import os
import shutil
import subprocess
import sys
import tomllib

import pytest
import yaml
from packaging.utils import canonicalize_name
from uv import find_uv_bin

from envkiln.store.fetch.mirrors import index_urls

pytestmark = [pytest.mark.slow, pytest.mark.mirrors]

PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"
# Not the newest, so that a fresh solve would differ.
WHEELS = ["requests==2.31.0", "urllib3<2", "pyyaml<6.0.2"]
PROJECT = f'[project]\nname = "app"\nversion = "1"\nrequires-python = "=={PYTHON}.*"\ndependencies = {WHEELS}\n'
_LISTED = "import importlib.metadata as m, json; print(json.dumps({d.name: d.version for d in m.distributions()}))"


@pytest.fixture
def run(workspace, tmp_path):
    homes = {
        f"{name}_DIR": str(tmp_path / name) for name in ("POETRY_CACHE", "POETRY_CONFIG", "POETRY_DATA", "PIXI_CACHE")
    }
    env = (
        os.environ
        | homes
        | {
            "POETRY_KEYRING_ENABLED": "false",
            "PIXI_TLS_ROOT_CERTS": "system",
            "UV_NATIVE_TLS": "1",
            "UV_PYTHON_DOWNLOADS": "never",
        }
    )
    (workspace.path / "names.json").write_text("{}")
    return lambda *words: subprocess.run(words, cwd=workspace.path, env=env, check=True)


def image_of(workspace, file):
    """Its Python distributions' versions, and its conda packages as NAME-VERSION-BUILD."""
    workspace.write("matrix.yaml", "defaults: {conda_cli: false, bytecode: false}\n")
    workspace.envkiln("import", file, "--name", "app")
    workspace.envkiln("build", "--frozen")
    listed = json.loads(workspace.shell("app", f"python -c '{_LISTED}'"))
    records = workspace.shell("app", "cd /opt/conda/conda-meta; ls *.json").replace(".json", "").split()
    return {canonicalize_name(name): version for name, version in listed.items()}, set(records)


def assert_has_exactly(workspace, file):
    locked = {one["name"]: one["version"] for one in tomllib.loads((workspace.path / file).read_text())["package"]}
    locked.pop("app", None)
    distributions, _ = image_of(workspace, file)
    of_python = {"pip", "setuptools", "wheel", "packaging"}
    assert {name: version for name, version in distributions.items() if name not in of_python} == locked


def stem(url):
    return url.rpartition("/")[2].removesuffix(".conda").removesuffix(".tar.bz2")


def test_uv(workspace, run):
    (workspace.path / "pyproject.toml").write_text(PROJECT)
    run(find_uv_bin(), "lock", "--python", sys.executable, "--default-index", index_urls(())[0])
    assert_has_exactly(workspace, "uv.lock")


@pytest.mark.needs("poetry")
def test_poetry(workspace, run):
    source = f'[tool.poetry]\npackage-mode = false\nsource = [{{name = "mirror", url = "{index_urls(())[0]}"}}]\n'
    (workspace.path / "pyproject.toml").write_text(PROJECT + source)
    run("poetry", "env", "use", sys.executable)
    run("poetry", "lock")
    assert_has_exactly(workspace, "poetry.lock")


@pytest.mark.needs("pixi")
def test_pixi(workspace, run):
    (workspace.path / "pixi.toml").write_text(f"""
        [workspace]
        channels = ["conda-forge"]
        platforms = ["linux-64"]
        conda-pypi-map = {{conda-forge = "names.json"}}
        [dependencies]
        python = "3.12.*"
        pip = "*"
        numpy = "<2.3"
        [pypi-options]
        index-url = "{index_urls(())[0]}"
        [pypi-dependencies]
        six = "<1.17"
    """)
    run("pixi", "lock", "--no-install")
    locked = yaml.safe_load((workspace.path / "pixi.lock").read_text())["packages"]
    distributions, conda = image_of(workspace, "pixi.lock")
    assert conda == {stem(one["conda"]) for one in locked if "conda" in one}
    assert [distributions["six"]] == [one["version"] for one in locked if "pypi" in one]


@pytest.mark.needs("conda-lock", "micromamba")
def test_conda_lock(workspace, run):
    text = "channels: [conda-forge, nodefaults]\nplatforms: [linux-64]\ndependencies: [python=3.12, pip, numpy<2.3]\n"
    (workspace.path / "environment.yml").write_text(text)
    run("conda-lock", "--conda", shutil.which("micromamba"), "--pypi_to_conda_lookup_file", "names.json")
    locked = yaml.safe_load((workspace.path / "conda-lock.yml").read_text())["package"]
    assert image_of(workspace, "conda-lock.yml")[1] == {stem(one["url"]) for one in locked}
