"""Real pixi locks a manifest against made-up channels, which shows whose entries and channels come first."""

import os
import subprocess

import pytest
import yaml

from support.toml_projects import declared_in, written

pytestmark = [pytest.mark.slow, pytest.mark.needs("pixi")]

MANIFEST = """
[workspace]
channels = ["{url}/channel"]
platforms = ["linux-64"]
conda-pypi-map = {{}}

[dependencies]
a = "==1"
b = "==1"
[target.linux-64.dependencies]
a = "==2"
[target.unix.dependencies]
a = "==3"
b = "==3"
[target.linux.dependencies]
b = "==2"

[feature.plain.dependencies]
c = "==1"
[feature.own]
channels = ["{url}/own/channel", {{ channel = "{url}/first/channel", priority = 1 }}]
host-dependencies.d = "==2"
dependencies.d = "==1"

[environments]
own = ["own", "plain"]
plain = ["plain", "own"]
alone = {{ features = ["plain"], no-default-feature = true }}
"""


def test_each_environment_has_what_pixi_locks(repository, tmp_path):
    for name in "abcd":
        for version in "123":
            repository.conda(name, version)
    for part in ("own", "first"):
        repository.part(part).conda("unused")
    path = written(tmp_path / "project/pixi.toml", MANIFEST.format(url=repository.url))
    env = {"PATH": os.environ["PATH"], "HOME": str(tmp_path / "home")}
    subprocess.run(["pixi", "lock", "--no-install"], cwd=path.parent, env=env, check=True)
    environments = yaml.safe_load(path.with_suffix(".lock").read_text())["environments"]
    assert len(environments) == 4
    for name, locked in environments.items():
        declared = declared_in(path, groups=[name])
        files = [package["conda"].rpartition("/")[2] for package in locked["packages"]["linux-64"]]
        assert sorted(declared.conda) == sorted(" ==".join(file.split("-")[:2]) for file in files)
        assert declared.channels == [channel["url"].rstrip("/") for channel in locked["channels"]]
