import json
import subprocess

import pytest

SCHEMA_ERRORS = """
import importlib.util, json, sys, types
# The top packages import what a task needs. The schemas need only jsonschema.
(top,) = importlib.util.find_spec("determined").submodule_search_locations
for name, folder in (("determined", top), ("determined.common", top + "/common")):
    sys.modules[name] = types.ModuleType(name)
    sys.modules[name].__path__ = [folder]
from determined.common.schemas.expconf import sanity_validation_errors
print(json.dumps([sanity_validation_errors(experiment) for experiment in json.load(sys.stdin)]))
"""
ALL_OPTIONS = ("--nodes=2", "--gpus=8", "--name=mine", "-e", "A=b=c", "--mount=/data:/in:ro")


def test_slots_are_gpus_and_the_command_needs_no_shell(site, odd_words):
    (experiment,) = site.documents(site.cuda, "--on=determined", *ALL_OPTIONS, "--", "echo", *odd_words)
    assert experiment["entrypoint"] == ["echo", *odd_words]
    assert experiment["resources"] == {"slots_per_trial": 16}
    assert experiment["environment"] == {"image": site.cuda_image, "environment_variables": ["A=b=c"]}
    assert experiment["bind_mounts"] == [{"host_path": "/data", "container_path": "/in", "read_only": True}]
    assert site.documents(site.cpu, "--on=determined")[0]["resources"] == {"slots_per_trial": 0}
    assert "leave out --nodes" in site.use(site.cpu, "--on=determined", "--nodes=2", status=2).stderr


def test_what_may_keep_it_from_running_is_said(site):
    assert not site.use(site.cpu, "--on=determined", "--", "true").stderr
    site.publish(site.released(site.cpu, "0", packages={}))
    command, feature = site.workspace.json("use", "--on=determined")["warnings"]
    assert "python3 train.py" in command and "add determined to the `features`" in feature


@pytest.mark.slow
def test_determineds_own_validator_takes_it(site, python_with):
    """Later wheels leave the schemas to the master."""
    python = python_with("--no-deps", "determined==0.19.11", "jsonschema==4.17.3", "attrs", "pyrsistent")
    experiments = [
        *site.documents(site.cpu, "--on=determined"),
        *site.documents(site.cuda, "--on=determined", *ALL_OPTIONS),
    ]
    misspelt = experiments[0] | {"resources": {"slots_per_trail": 1}}
    printed = subprocess.check_output(
        [python, "-c", SCHEMA_ERRORS], input=json.dumps([*experiments, misspelt]).encode()
    )
    plain, full, (error,) = json.loads(printed)
    assert (plain, full) == ([], []) and "slots_per_trail" in error
