"""Submits jobs to Slurm through submitit, and reports how they ended.

The partition, account and time limit come from Slurm's own SBATCH_ variables.
"""

import logging
import os
import pickle
import shutil
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from getpass import getuser
from pathlib import Path
from typing import NamedTuple

from envkiln.base.errors import EnvkilnError
from envkiln.base.installing import install_hint
from envkiln.base.log import log
from envkiln.base.process import ProgramError, output_of
from envkiln.build.slurm.tasks import LayerRequest

try:
    import submitit
    from submitit.core.utils import FailedJobError, FailedSubmissionError
except ImportError as error:
    raise EnvkilnError(
        f"Slurm needs a library that is not installed ({error})", hint=install_hint("envkiln[slurm]")
    ) from None

SlurmJob = submitit.Job[EnvkilnError | None]


class Resources(NamedTuple):
    cores: int
    megabytes: int
    minutes: int


class Slurm:
    def __init__(self, logs: Path) -> None:
        if not shutil.which("sbatch"):
            raise EnvkilnError("this host has no sbatch", hint="build on a login node, or leave --executor out")
        self._logs = logs
        # Silence submitit, which warns on every cluster that has no job accounting.
        logging.getLogger("submitit").setLevel(logging.ERROR)

    def submit(self, requests: Sequence[LayerRequest], resources: Resources) -> list[SlurmJob]:
        """Submit one job for each request, as a single Slurm job array."""
        log.debug("submit %d jobs to Slurm, each with %s", len(requests), resources)
        executor = submitit.SlurmExecutor(self._logs)
        executor.update_parameters(
            job_name="envkiln",
            cpus_per_task=resources.cores,
            mem=f"{resources.megabytes}M",
            time=resources.minutes,
            wckey=None,
            stderr_to_stdout=True,
            use_srun=False,
        )
        try:
            return executor.submit_array(requests)
        except (FailedJobError, FailedSubmissionError) as error:
            hint = "choose a partition and an account with SBATCH_PARTITION and SBATCH_ACCOUNT"
            raise EnvkilnError(f"Slurm refused a job: {str(error).strip()}", hint=hint) from None

    def queued(self) -> set[str]:
        """Return the ids of this user's pending and running jobs, from squeue. submitit uses sacct, which is often
        absent.
        """
        # A busy Slurm controller sometimes times out, so retry.
        for seconds in (2, 10, 30, 60):
            with suppress(ProgramError):
                return self._queued()
            time.sleep(seconds)
        return self._queued()

    def _queued(self) -> set[str]:
        return set(
            output_of(["squeue", "--noheader", "--array", "--all", f"--user={getuser()}", "--format=%i"]).split()
        )

    def failure_of(self, job: SlurmJob) -> EnvkilnError | None:
        """Return the error that a finished job reported, or None if the job succeeded, crashed or was killed."""
        # List the folder, which makes an NFS client drop its cached answer that the result file is missing.
        if job.paths.result_pickle not in self._logs.iterdir():
            return None
        _, result = pickle.loads(job.paths.result_pickle.read_bytes())
        return result if isinstance(result, EnvkilnError) else None

    def cancel(self, jobs: Sequence[SlurmJob]) -> None:
        if jobs:
            # submitit's jobs ignore the SIGTERM that a plain scancel sends, so send SIGKILL first.
            for how in (["--full", "--signal=KILL", "--state=RUNNING"], []):
                output_of(["scancel", "--quiet", *how, *(job.job_id for job in jobs)])

    @cached_property
    def largest_node(self) -> tuple[int, int]:
        """The cores and megabytes of the partition's largest node. Slurm refuses a job that fits on no node."""
        chosen = os.environ.get("SBATCH_PARTITION", "").split(",")
        rows = map(str.split, output_of(["sinfo", "--noheader", "--all", "--Node", "--format=%P %c %m"]).splitlines())
        # A star marks the default partition.
        nodes = [
            (int(cores), int(megabytes))
            for name, cores, megabytes in rows
            if (name.rstrip("*") in chosen if any(chosen) else name.endswith("*"))
        ]
        if not nodes:
            partition = f"the partition {','.join(chosen)}" if any(chosen) else "its default partition"
            hint = "set SBATCH_PARTITION to a partition that `sinfo` lists"
            raise EnvkilnError(f"Slurm has no nodes in {partition}", hint=hint)
        return max(nodes)
