"""Runs checks in a built image, each in a container of its own and with no network."""

import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, NamedTuple

from envkiln.base.archives.entry import Tree, parents
from envkiln.base.archives.folder import write_folder
from envkiln.base.archives.trees import resolved, within
from envkiln.base.errors import InputError, Stopped
from envkiln.base.platforms import default_jobs
from envkiln.base.progress import Reporter
from envkiln.judge.testing.failure import NEEDS_A_NETWORK, CheckVerdict, lacks_ipv6, lacks_the_driver
from envkiln.judge.testing.remedies import Remedies
from envkiln.judge.testing.start import check_start
from envkiln.judge.testing.start_reads import Reads, reads_in, tracing_case
from envkiln.judge.testing.subject import Subject
from envkiln.judge.testing.suite import Case, cases_for
from envkiln.model.editions import editions
from envkiln.sandbox.choice import sandbox_kind
from envkiln.sandbox.container import container
from envkiln.sandbox.gpu import gpu_mounts, with_gpus
from envkiln.sandbox.interface import Mount, Outcome, Sandbox
from envkiln.spec.language.model import ABSENT
from envkiln.spec.local_inputs import read_files
from envkiln.store.cache import Cache

TIMEOUT_SECONDS = 900
TIMEOUT_SECONDS_ON_A_GPU = 3600
"""The time limit for a GPU check.

If the GPU is newer than the image, the driver must first compile the framework's PTX.
"""
_MOST_CONCURRENT = 4

Status = Literal["passed", "failed", "not checked", "waived"]


class CheckResult(NamedTuple):
    cell: str
    platform: str
    group: str
    name: str
    status: Status
    message: str
    seconds: float


@dataclass(frozen=True)
class Runner:
    subject: Subject
    remedies: Remedies
    cache: Cache
    reporter: Reporter

    def run_all(self, profiles: Sequence[str]) -> list[CheckResult]:
        with ThreadPoolExecutor(min(default_jobs(), _MOST_CONCURRENT)) as pool:
            cases = list(cases_for(self.subject, profiles, self.remedies))
            started = pool.submit(lambda: list(self._start()))
            running = {number: pool.submit(self._run, case) for number, case in enumerate(cases) if not case.implied_by}
            deep = {cases[number].name: run for number, run in running.items() if cases[number].group == "deep"}
            # Queue these last, so that the check which each one waits for has already started.
            for number, case in enumerate(cases):
                if case.implied_by:
                    running[number] = pool.submit(self._run_unless_implied, case, deep.get(case.implied_by))
            try:
                return [*started.result(), *(running[number].result() for number in sorted(running))]
            finally:
                pool.shutdown(cancel_futures=True)

    def start_reads(self, profiles: Sequence[str]) -> Reads | None:
        """Run a typical start-up in the image, and return the byte ranges that it read from each file.

        This is not a check, so return None if the run fails.
        """
        modules = [module for package in self.subject.packages for module in package.tops]
        cases = list(cases_for(self.subject, profiles, self.remedies))
        if not (case := tracing_case(cases, modules, has_a_gpu=bool(gpu_mounts()))):
            return None
        with suppress(Stopped, InputError), self.reporter.task(f"{case.group}: {case.name}"):
            return reads_in(self._outcome(case, threading.Event()).stdout, self.subject.root)
        return None

    def _run_unless_implied(self, case: Case, other: Future[CheckResult] | None) -> CheckResult:
        if other and (result := other.result()).status == "passed":
            return result._replace(group=case.group, name=case.name, message="", seconds=0.0)
        return self._run(case)

    def _start(self) -> Iterator[CheckResult]:
        start, subject = time.monotonic(), self.subject
        with self.reporter.task("start: its command"):
            for result in check_start(subject.image, subject.root, subject.of_its_command, self.cache):
                seconds, start = round(time.monotonic() - start, 2), time.monotonic()
                yield CheckResult(subject.name, subject.image.platform, "start", *result, seconds)

    def _run(self, case: Case) -> CheckResult:
        start, subject = time.monotonic(), self.subject
        has_passed, message = self._verdict(case)
        seconds = round(time.monotonic() - start, 2)
        status: Status = "not checked" if has_passed is None else "passed" if has_passed else "failed"
        return CheckResult(subject.name, subject.image.platform, case.group, case.name, status, message, seconds)

    def _verdict(self, case: Case) -> CheckVerdict:
        if case.needs_a_gpu and not gpu_mounts():
            return CheckVerdict(None, "this host has no NVIDIA GPU for this job")
        if case.command[0] == "/bin/bash" and not self._has("/bin/bash"):
            return CheckVerdict(None, "the image has no bash")
        with self.reporter.task(f"{case.group}: {case.name}"):
            try:
                outcome = self._outcome(case, lacked_a_network := threading.Event())
                verdict, output = case.verdict(outcome), outcome.stdout + outcome.stderr
            except Stopped:
                verdict, output = CheckVerdict(False, f"it did not finish within {_seconds_allowed(case)} s"), ""
            except InputError as error:
                return CheckVerdict(False, error.cause)
            may_lack_one = lacked_a_network.is_set() or lacks_ipv6(verdict.message)
            if verdict.has_passed is False and may_lack_one and not sandbox_kind(self.cache).has_namespaces:
                return CheckVerdict(None, f"{NEEDS_A_NETWORK}\n{verdict.message}")
            # Suggest no fix for the user's own checks, since a missing package is seldom why they fail.
            if verdict.has_passed is not False or case.group not in ("import", "call", "compute"):
                return verdict
            if case.group != "compute" and lacks_the_driver(output) and not gpu_mounts():
                return CheckVerdict(None, "it needs NVIDIA's driver, and this host has no GPU")
            return CheckVerdict(False, "\n".join([verdict.message, *self.remedies.lines_for([output])]))

    def _gets_gpus(self, case: Case) -> bool:
        may_use_them = case.group in ("import", "deep", "call") and self.subject.axes["cuda"] != ABSENT
        return (case.needs_a_gpu or may_use_them) and bool(gpu_mounts())

    def _has(self, path: str) -> bool:
        return resolved(path, self.subject.root.tree) in self.subject.root.tree

    def _outcome(self, case: Case, lacked_a_network: threading.Event) -> Outcome:
        timer = threading.Timer(_seconds_allowed(case), (late := threading.Event()).set)
        timer.daemon = True
        timer.start()
        try:
            with self.cache.scratch() as scratch:
                sandbox = replace(self._sandbox(case, scratch), lacked_a_network=lacked_a_network)
                return sandbox.capture(case.command, stop=late)
        finally:
            timer.cancel()

    def _sandbox(self, case: Case, scratch: Path) -> Sandbox:
        setting = case.setting
        mounts = [*_supplied(read_files(setting, editions()[self.subject.edition])[1], scratch)] if setting else []
        user = case.user or (setting.user if setting else None)
        sandbox = container(self.subject.image, self.subject.root, self.cache, user, mounts)
        sandbox = with_gpus(sandbox, self.cache) if self._gets_gpus(case) else sandbox
        added = {**(setting.env if setting else {}), **case.env}
        env = {**sandbox.env, "IMAGE_WORKDIR": sandbox.workdir}
        env |= {str(name): value for name, value in added.items() if value is not None}
        return replace(sandbox, env=env, workdir="/tmp")


def _seconds_allowed(case: Case) -> int:
    return TIMEOUT_SECONDS_ON_A_GPU if case.needs_a_gpu else case.seconds_allowed or TIMEOUT_SECONDS


def _supplied(tree: Tree, scratch: Path) -> list[Mount]:
    """Return mounts that imitate the files which an ML platform mounts into a container.

    `tree` has a profile's `files`. Each of its top-level folders is written under `scratch` and gets one mount.
    """
    tops = [path for path in sorted(tree) if tree[path].kind == "folder" and tree.keys().isdisjoint(parents(path))]
    for number, top in enumerate(tops):
        write_folder(scratch / str(number), within(top, tree))
    return [Mount(scratch / str(number), f"/{top}") for number, top in enumerate(tops)]
