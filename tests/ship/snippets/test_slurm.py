"""The scripts run in real bash, with stand-ins for srun and, but for the last test, for Apptainer."""

import json
import os
import platform
import re
import socket
import subprocess
import sys

import pytest

from envkiln.store.cache import Cache
from envkiln.tools import tool
from support.made_up import put_shell_base
from support.packages import symlink

RECORDER = f"""#!{sys.executable}
import json, os, pathlib, sys
print(json.dumps({{"words": [os.path.basename(sys.argv[0]), *sys.argv[1:]], "env": dict(os.environ)}}))
if sys.argv[1] == "pull":
    pathlib.Path(sys.argv[-2]).touch()
    sys.exit("PULL_FAILS" in os.environ)
"""
STARTING_SRUN = '#!/bin/bash\nwhile [[ $1 == -* ]]; do shift; done\nexec "$@"\n'
JOB = {"SLURM_JOB_ID": "1234567", "SLURM_JOB_NUM_NODES": "2"}

on_both = pytest.mark.parametrize("kind", ["pyxis", "apptainer"])


@pytest.fixture
def folder(tmp_path):
    (made := tmp_path / "submitted from here").mkdir()
    return made


@pytest.fixture
def programs(tmp_path):
    (made := tmp_path / "bin").mkdir()
    for name in ("srun", "apptainer"):
        (made / name).write_text(RECORDER)
        (made / name).chmod(0o755)
    return made


@pytest.fixture
def submit(tmp_path, folder, programs):
    def run(script, *words, status=0, **env):
        (path := tmp_path / "job.sh").write_text(script)
        subprocess.run(["bash", "-n", path], check=True)
        env = {"PATH": f"{programs}:{os.environ['PATH']}", **JOB, **env}
        done = subprocess.run(["bash", path, *words], cwd=folder, env=env, capture_output=True, text=True)
        assert done.returncode == status, done.stderr
        return done

    return run


def calls(done):
    return [json.loads(line) for line in done.stdout.splitlines()]


def directives(script):
    """sbatch reads them only up to the first command."""
    return re.findall(r"^#SBATCH (.*)", re.match(r"(#.*\n)*", script)[0], re.MULTILINE)


@on_both
def test_resources_are_asked_of_slurm_and_told_to_torchrun(site, submit, kind):
    flags = ("--nodes=2", "--gpus=8", "--cpus=32", "--memory=1TiB", "--name=mine")
    script = site.use(site.cuda, "--on", kind, *flags, "--", "torchrun", "train.py").stdout
    assert " ".join(directives(script)) == (
        "--job-name=mine --nodes=2 --ntasks-per-node=1 --gpus-per-node=8 --cpus-per-task=32 --mem=1024G"
    )
    srun = calls(submit(script))[-1]
    assert "--cpus-per-task=32" in srun["words"] and ("--nv" in srun["words"]) == (kind == "apptainer")
    assert {name: value for name, value in srun["env"].items() if name.startswith("PET_")} == {
        "PET_NNODES": "2",
        "PET_NPROC_PER_NODE": "8",
        "PET_RDZV_BACKEND": "c10d",
        "PET_RDZV_ID": "1234567",
        "PET_RDZV_ENDPOINT": f"{socket.gethostname()}:24567",
    }


@on_both
def test_text_stays_text(site, submit, odd_words, kind):
    variables = [f"V{number}={word}" for number, word in enumerate(odd_words)]
    flags = (f"--env={variable}" for variable in variables)
    script = site.workspace.envkiln("use", site.cpu, "--on", kind, "--json", *flags, "--", "echo", *odd_words).stdout
    script = json.loads(script)["text"]
    expected = ["env", *variables, "echo", *odd_words]
    assert calls(submit(script))[-1]["words"][-len(expected) :] == expected
    assert "\r" not in script and "\n#SBATCH --nodes=9" not in script


@on_both
def test_without_a_command_the_script_takes_one(site, submit, kind):
    script = site.use(site.cpu, "--on", kind).stdout
    refused = submit(script, status=1)
    assert "sbatch FILE COMMAND" in refused.stderr and not refused.stdout
    assert calls(submit(script, "echo", "a  b"))[-1]["words"][-2:] == ["echo", "a  b"]


def test_pyxis_gets_the_digest_as_a_tag_and_the_jobs_folder(site, submit, folder):
    script = site.use(site.cuda, "--on=pyxis", "--gpus=0", "--mount=/my $data:/in:ro", "--", "true").stdout
    (srun,) = calls(submit(script))
    assert srun["words"][2:] == [
        f"--container-image=one.example#ml/train:sha256:{'1' * 64}",
        f"--container-mounts={folder}:{folder},/my $data:/in:ro",
        f"--container-workdir={folder}",
        "--container-env=NVIDIA_VISIBLE_DEVICES",
        "true",
    ]
    assert srun["env"]["NVIDIA_VISIBLE_DEVICES"] == "void" and "gpus" not in " ".join(directives(script))
    site.publish(site.released(site.cpu, "0", registries=["docker.io/team"]))
    assert "--container-image=team/train:sha256:" in site.use("--on=pyxis").stdout


def test_apptainer_pulls_once_and_never_keeps_half_a_file(site, submit, folder):
    script = site.use(site.cpu, "--on=apptainer", "--", "true").stdout
    submit(script, status=1, PULL_FAILS="1")
    assert not list(folder.glob("*.sif"))
    pull, srun = calls(submit(script))
    assert pull["words"][-1] == f"docker://{site.cpu_image}"
    assert srun["words"][2:] == ["apptainer", "exec", f"{folder}/train_{'0' * 16}_{platform.machine()}.sif", "true"]
    assert [call["words"] for call in calls(submit(script))] == [srun["words"]]


@pytest.mark.slow
def test_real_apptainer_runs_what_was_published(
    made_up, bwrap, registry, crane, cache_path, programs, submit, folder, odd_words
):
    put_shell_base(made_up, bwrap, **{"usr/bin/sh": symlink("bash")})
    made_up.extend("env: {ODD: the image's}")
    made_up.env |= registry.env | {"ENVKILN_CRANE": str(crane)}
    made_up.envkiln("build")
    made_up.envkiln("publish", "--to", registry.address, "--allow-audit-errors")
    (folder / "here").write_text("in the job's folder,")
    (data := folder.with_name("my data")).mkdir()
    (data / "file").write_text("mounted")
    inside = 'printf "%s\\0" "$(cat here /in/file)" "$ODD" "$@"'
    flags = ("--json", "--on=apptainer", "-e", "ODD=$(id), `id`", f"--mount={data}:/in:ro")
    printed = made_up.envkiln("use", *flags, "--", "bash", "-c", inside, "bash", *odd_words).stdout

    (programs / "srun").write_text(STARTING_SRUN)
    (programs / "apptainer").unlink()
    settings = {
        "PATH": f"{programs}:{os.environ['PATH']}:{tool('apptainer', Cache(cache_path)).parent}",
        "HOME": str(made_up.path),
        "APPTAINER_CONFIGDIR": str(made_up.path / "config"),
        "APPTAINER_CACHEDIR": str(made_up.path / "apptainer-cache"),
        "APPTAINER_NOHTTPS": "true",
        "APPTAINER_USERNS": "true",
    }
    seen = submit(json.loads(printed)["text"], **settings).stdout.split("\0")[:-1]
    # Read as text, the output has lost its carriage return.
    assert seen == ["in the job's folder,mounted", "$(id), `id`", *(word.replace("\r", "") for word in odd_words)]
