"""`--help`, the reference that is generated from it, and its examples, which all run."""

import json
import subprocess
import sys
from pathlib import Path

import click
import pytest

from envkiln.cli import main
from envkiln.cli.common.help import full_name, help_catalog
from record_release.made_up import stand_in_packer
from support.advisories import advisory, write_zip
from support.cloud import NO_ACCOUNTS
from support.packages import commit, git
from write_command_reference import PAGE, command_contexts, reference_page

EXAMPLES = help_catalog()["examples"]


def test_each_command_is_in_one_group_and_has_examples():
    root = click.Context(main, info_name="envkiln")
    assert sorted(name for names in help_catalog()["groups"].values() for name in names) == main.list_commands(root)
    assert {"envkiln", *map(full_name, command_contexts(root))} == set(EXAMPLES)


@pytest.mark.parametrize("name", ["envkiln", "envkiln build", "envkiln cloud", "envkiln ci", "envkiln release find"])
def test_help_has_whole_sentences_and_ends_in_the_examples(workspace, name):
    shown = workspace.envkiln(*name.split()[1:], "--help").stdout
    assert not any(line.endswith("...") for line in shown.splitlines()[2:])
    assert shown.rstrip().endswith([*EXAMPLES[name].values()][-1])


def test_the_reference_is_current():
    assert PAGE.read_text() == reference_page(), "run scripts/write_command_reference.py"


PROJECT = {
    "environments/matrix.yaml": "environments:\n  train:\n    python: 3.12\n    cuda: [none, 12.4]\n"
    "    conda_cli: false\n    bytecode: false\n    conda: [numpy]\n    features: [determined, notebook]\n",
    "environments/fleet.yaml": "nodes:\n  a100: {gpu: A100, driver: 550.54.15}\n",
    "environments/cloud.yaml": "machines:\n"
    "  agent: {os: debian-12, cells: ['train:*-cpu'], clouds: [qemu], qemu: {source: source.qcow2}}\n",
    "environments/source.qcow2": "QFI",
    ".gitignore": "/build/\n",
}
NEWCOMER = {
    "Dockerfile": 'FROM python:3.12-slim\nRUN pip install six\nCMD ["python"]\n',
    "research/requirements.txt": "tabulate\n",
}


def add_an_aws_machine(manifest):
    """The project's machine is a qcow2 disk, and Determined starts only a cloud's machines."""
    release = json.loads(manifest.read_text())
    machine = {"name": "agent", "cloud": "aws", "region": "us-east-1", "id": "ami-1", "images": [], "details": {}}
    manifest.write_text(json.dumps(release | {"machine_images": [machine]}))


@pytest.mark.slow
@pytest.mark.mirrors
@pytest.mark.needs("docker-registry")
def test_every_example_runs(workspace, real_registry, forge, tmp_path):
    """Packer, GitHub and the advisories are stand-ins. The packages and the registry are real."""
    write_zip(tmp_path / "osv/PyPI/all.zip", advisory("PYSEC-1", "urllib3", "1.26.17", aliases=["CVE-2023-43804"]))
    packer = stand_in_packer(tmp_path / "bin")
    env = NO_ACCOUNTS | real_registry.env | packer | {"PATH": f"{Path(sys.executable).parent}:{packer['PATH']}"}
    env |= {"ENVKILN_ADVISORIES": str(tmp_path / "osv"), "DOCKER_CONFIG": str(tmp_path / "docker"), "PASSWORD": "dummy"}
    in_a_job = forge.variables("github", tmp_path, forge.open("topic"))
    in_a_job["ENVKILN_FORGE_TOKEN"] = forge.token("requests", "push")
    failures = []

    def run(line, folder=workspace.path, **more):
        command = ["bash", "-ec", line.replace("registry.example.com", real_registry.address)]
        options = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True}
        done = subprocess.run(command, cwd=folder, env=workspace.variables(env | more), **options)
        print(f"$ {line}\n{done.stdout[:1500]}{done.stderr[-1500:]}")
        if done.returncode:
            failures.append(line)

    commit(newcomer := tmp_path / "newcomer", NEWCOMER)
    commit(workspace.path, PROJECT)
    run("envkiln lock")
    commit(workspace.path, {})
    git(workspace.path, "push", forge.bare, "main")
    for version in ("1.0", "1.1"):
        workspace.extend(f"env: {{RELEASE: '{version}'}}" if version == "1.0" else "labels: {release: second}")
        run(f"envkiln publish --to registry.example.com/ml --version {version}")
    run("cp build/release.json cpu.json; cp build/release.json gpu.json")
    assert not failures

    for name, examples in EXAMPLES.items():
        folder = newcomer if name in ("envkiln init", "envkiln import") else workspace.path
        if name == "envkiln cloud determined":
            add_an_aws_machine(workspace.path / "build/release.json")
        for line in examples.values():
            run(line, folder, **(in_a_job if name in ("envkiln ci comment", "envkiln ci propose") else {}))
    assert not failures
