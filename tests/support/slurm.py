"""A real Slurm of one node, in namespaces of its own: it has no network, and ends with the test. It needs root."""

import shutil
import subprocess
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from benchmark.daemons import serving

_CONFIGURATION = """\
ClusterName=test
SlurmctldHost=localhost(127.0.0.2)
SlurmUser=root
AuthType=auth/none
CredType=cred/none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
PropagateResourceLimits=NONE
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0
SlurmdParameters=config_overrides
ReturnToService=2
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
JobCompType=jobcomp/filetxt
JobCompLoc={folder}/jobs
NodeName=localhost NodeAddr=127.0.0.2 CPUs=2 RealMemory=8192
PartitionName=all Nodes=ALL Default=YES State=UP
"""
_START = """
hostname localhost; ip link set lo up; ip address add 127.0.0.2/8 dev lo
slurmctld -D & slurmd -D & touch "$1"; wait
"""
_CLIENTS = ("sbatch", "scancel", "sinfo", "squeue")


@dataclass
class Slurm:
    folder: Path

    def __call__(self, *words):
        return subprocess.run([self.folder / "bin" / words[0], *words[1:]], capture_output=True, text=True).stdout

    @property
    def jobs(self):
        """Those that have ended, each as Slurm's own record of it."""
        lines = (self.folder / "jobs").read_text().splitlines()
        return [dict(word.split("=", 1) for word in line.split() if "=" in word) for line in lines]


@contextmanager
def slurm_in(folder):
    """Its clients are in `folder`/bin. They enter its network, so whatever calls them keeps the host's."""
    for name in ("bin", "state", "spool"):
        (folder / name).mkdir(parents=True)
    (configuration := folder / "slurm.conf").write_text(_CONFIGURATION.format(folder=folder))
    unshare = ["unshare", "--net", "--uts", "--pid", "--mount-proc", "--kill-child", "sh", "-ec", _START, "sh"]
    env = {"SLURM_CONF": str(configuration), "PATH": "/usr/sbin:/usr/bin:/sbin:/bin"}
    with serving([*unshare, folder / "up"], folder / "log", (folder / "up").exists, env=env) as process:
        for name in _CLIENTS:
            inside = f'nsenter --net --uts --target {process.pid} {shutil.which(name)} "$@"'
            (folder / "bin" / name).write_text(f"#!/bin/sh\nSLURM_CONF={configuration} exec {inside}\n")
            (folder / "bin" / name).chmod(0o755)
        try:
            yield Slurm(folder)
        finally:
            # It passes no TERM on.
            process.kill()
