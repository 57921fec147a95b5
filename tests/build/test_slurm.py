"""Builds on a real Slurm whose node has no network."""

import json
import os
import signal
import time

import pytest

from support.pause import Pause
from support.slurm import slurm_in
from support.workspace import Workspace

needs_slurm = pytest.mark.needs("slurmctld", "slurmd", "sbatch", "ip")

SOURCE = "sources: {{slow: {{path: slow, builder: script, script: '{}'}}}}"


@pytest.fixture
def slurm(tmp_path):
    with slurm_in(tmp_path / "slurm") as started:
        yield started


@pytest.fixture
def site(like_tiny, slurm, tmp_path):
    like_tiny.env["PATH"] = f"{slurm.folder}/bin:{os.environ['PATH']}"
    like_tiny.write("slow/unique", str(tmp_path))
    return like_tiny


def running_source_build(slurm, process):
    """It alone asks for the memory of two compilers."""
    while True:
        assert process.poll() is None, process.communicate()
        for job, memory in map(str.split, slurm("squeue", "-h", "-r", "-t", "R", "-o", "%i %m").splitlines()):
            if memory == "6G":
                return job
        time.sleep(0.2)


@pytest.mark.slow
@needs_slurm
@pytest.mark.parametrize("how", [["--full", "--signal=KILL"], []], ids=["killed", "cancelled"])
def test_each_layer_is_made_once_though_a_job_is_ended(site, slurm, tmp_path, how):
    site.extend(SOURCE.format(f'{(pause := Pause()).command}; echo built >"$DESTDIR/word"'))
    site.matrix.write_text(
        site.matrix.read_text() + "  twin: {python: 3.12, conda_cli: false, pip: [six, iniconfig]}\n"
    )
    pause.end(pause.reached_by(process := site.start("build", "--json")))
    local = json.loads(process.communicate()[0])
    cluster = Workspace(site.copy_to(tmp_path / "login-node").path, tmp_path / "empty-cache", site.env)
    process = cluster.start("build", "--executor", "slurm", "--json")
    victim = running_source_build(slurm, process)
    first_try = pause.reached_by(process)
    slurm("scancel", *how, victim)
    pause.end(pause.reached_by(process, other_than=first_try))
    stdout, stderr = process.communicate()
    assert process.returncode == 0, stderr
    assert f"job {victim} ended without producing the layer of slow" in stderr
    assert [load["digest"] for load in json.loads(stdout)] == [image["digest"] for image in local]

    made_here = ("generated state", "spec and lock")
    layers = {layer["digest"] for image in local for layer in image["layers"] if layer["holds"] not in made_here}
    assert sum(job["JobState"] == "COMPLETED" for job in slurm.jobs) == len(layers) == len(slurm.jobs) - 1
    assert cluster.shell("tiny", "cat /word") == "built"
    assert [path.name for path in (cluster.path / "build/slurm").iterdir()] == ["logs"]


@pytest.mark.slow
@needs_slurm
def test_a_failed_build_is_shown_and_a_signal_ends_the_jobs(site, slurm):
    site.extend(SOURCE.format("echo the compiler objects; exit 1"))
    stderr = site.envkiln("build", "--executor", "slurm", status=1).stderr
    assert "the compiler objects" in (site.path / stderr.split("the whole log is ")[1].strip()).read_text()
    assert len(slurm.jobs) == 1

    site.edit("exit 1", "sleep 600")
    running_source_build(slurm, process := site.start("build", "--executor", "slurm"))
    process.send_signal(signal.SIGTERM)
    assert process.wait() == 130
    assert not slurm("squeue", "-h", "-t", "R,PD")


def test_a_host_without_slurm_says_so(tiny, like_tiny):
    stderr = like_tiny.envkiln("build", "--executor", "slurm", env={"PATH": "/nowhere"}, status=1).stderr
    assert "no sbatch" in stderr
