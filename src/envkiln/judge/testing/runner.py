"""Runs checks in a built image, each in a container of its own and with no network."""

import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, NamedTuple

from envkiln.base.archives.entry import Tree, parents
from envkiln.base.archives.folder import write_folder
from envkiln.base.archives.trees import within
from envkiln.base.errors import InputError, Stopped
from envkiln.base.platforms import default_jobs
from envkiln.base.progress import Reporter
from envkiln.image.oci import Image
from envkiln.image.unpacked import Root, image_root
from envkiln.judge.testing.suite import Case, cases_for
from envkiln.model.lock import Lock
from envkiln.sandbox.bubblewrap import Mount, Sandbox
from envkiln.sandbox.container import container
from envkiln.sandbox.gpu import gpu_mounts
from envkiln.spec.cell import Cell
from envkiln.spec.local_inputs import read_files
from envkiln.store.cache import Cache

TIMEOUT_SECONDS = 900
_LINES_KEPT = 12
_MOST_AT_ONCE = 4


class CheckResult(NamedTuple):
    cell: str
    platform: str
    group: str
    name: str
    status: Literal["passed", "failed", "not checked"]
    message: str
    seconds: float


@dataclass(frozen=True)
class Runner:
    cell: Cell
    image: Image
    root: Root
    cache: Cache
    reporter: Reporter

    def run_all(self, cases: Sequence[Case]) -> list[CheckResult]:
        with ThreadPoolExecutor(min(default_jobs(), _MOST_AT_ONCE)) as pool:
            return list(pool.map(self._run, cases))

    def _run(self, case: Case) -> CheckResult:
        start = time.monotonic()
        status: Literal["passed", "failed", "not checked"]
        if case.check.gpu and not gpu_mounts():
            status, message = "not checked", "this host has no NVIDIA GPU"
        else:
            with self.reporter.task(f"{case.group}: {case.name}"):
                failure = self._failure(case)
            status, message = ("failed", failure) if failure else ("passed", "")
        seconds = round(time.monotonic() - start, 2)
        return CheckResult(self.cell.name, self.cell.platform.name, case.group, case.name, status, message, seconds)

    def _failure(self, case: Case) -> str | None:
        timer = threading.Timer(TIMEOUT_SECONDS, (late := threading.Event()).set)
        timer.daemon = True
        timer.start()
        # Without pipefail, since `… | grep -q` is how checks are written.
        command = ["/bin/bash", "-euc", f"exec 2>&1\n{case.check.script}"]
        try:
            with self.cache.scratch() as scratch:
                outcome = self._sandbox(case, scratch).capture(command, stop=late)
        except Stopped:
            return f"it did not end within {TIMEOUT_SECONDS} s"
        except InputError as error:
            return error.cause
        finally:
            timer.cancel()
        lines = (outcome.stdout + outcome.stderr).strip().splitlines()[-_LINES_KEPT:]
        return "\n".join(lines) or f"it ended with status {outcome.status}" if outcome.status else None

    def _sandbox(self, case: Case, scratch: Path) -> Sandbox:
        setting = None if case.check.user else case.setting
        mounts = [*_supplied(read_files(self.cell, setting)[1], scratch)] if setting else []
        mounts += gpu_mounts() if case.check.gpu else ()
        user = case.check.user or (setting.user if setting else None)
        sandbox = container(self.image, self.root, self.cache, user, mounts)
        added = {**(setting.env if setting else {}), **case.check.env}
        env = {**sandbox.env, "IMAGE_WORKDIR": sandbox.workdir}
        env |= {str(name): value for name, value in added.items() if value is not None}
        return replace(sandbox, env=env, workdir="/tmp")


def _supplied(tree: Tree, scratch: Path) -> list[Mount]:
    """A profile's files are what the platform mounts: each of the topmost folders that it names."""
    tops = [path for path in sorted(tree) if tree[path].kind == "folder" and tree.keys().isdisjoint(parents(path))]
    for number, top in enumerate(tops):
        write_folder(scratch / str(number), within(top, tree))
    return [Mount(scratch / str(number), f"/{top}") for number, top in enumerate(tops)]


def run_checks(
    cell: Cell, lock: Lock, image: Image, profiles: Sequence[str], cache: Cache, reporter: Reporter
) -> list[CheckResult]:
    root = image_root(image, cache, reporter)
    return Runner(cell, image, root, cache, reporter).run_all(list(cases_for(cell, lock, root.path, profiles)))
