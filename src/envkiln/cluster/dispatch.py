"""Has each layer that some cells lack made once, by a job that starts when the layers under it are there."""

import shutil
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from envkiln.atomic import locked
from envkiln.buckets import Folder
from envkiln.build import vendor
from envkiln.cache.shared import SharedCache
from envkiln.cluster.slurm import Job, Needs, Slurm
from envkiln.cluster.tasks import Order, layers_under, made_with
from envkiln.errors import EnvkilnError, shown
from envkiln.layers.kiln import Kiln
from envkiln.layers.parallelism import BYTES_PER_JOB
from envkiln.lock.model import Lock
from envkiln.plan.plan import plan
from envkiln.plan.recipes import Built, Debian, Packages, Recipe
from envkiln.project import Project
from envkiln.spec.cell import Cell
from envkiln.tools import pins_of

_ATTEMPTS = 3
_POLL_SECONDS = 2
_SOURCE_CORES = 16
_BYTES_PER_CORE = 100_000_000
"""Of packages, as they are downloaded."""
_MOST_PACKING_CORES = 8


@dataclass(eq=False)
class _Task:
    cell: Cell
    lock: Lock
    recipe: Recipe
    kiln: Kiln
    attempts: int = 0
    job: Job | None = None


def make_on_slurm(project: Project, locks: Mapping[Cell, Lock], cores: int | None) -> set[str]:
    """Leaves the layers in the cache, which is in use, and returns their recipes' keys.
    `cores` is the most that one job asks for."""
    folder = project.layout.path.absolute().with_name("slurm")
    slurm = Slurm(folder / "logs")
    (folder / "logs").mkdir(parents=True, exist_ok=True)
    # One build at a time has the exchange, and so also removes what a killed one left.
    exchange = folder / "exchange"
    with locked(folder / "logs" / ".lock"):
        tasks = _tasks(project, locks)
        keys = {task.recipe.key for task in tasks.values()}
        try:
            _send_inputs(project, tasks.values(), exchange)
            with project.reporter.task(f"make {len(tasks)} layers on Slurm"):
                _Dispatcher(project, slurm, exchange, cores, tasks).run()
        finally:
            try:
                slurm.cancel([task.job for task in tasks.values() if task.job])
            except EnvkilnError as error:
                project.reporter.warn(f"jobs named envkiln may still be queued: {error.cause}")
            shutil.rmtree(exchange, ignore_errors=True)
    return keys


def _tasks(project: Project, locks: Mapping[Cell, Lock]) -> dict[str, _Task]:
    """The other layers are quick, or need the whole image, and are left to this host."""
    tasks: dict[str, _Task] = {}
    for cell, lock in locks.items():
        kiln = project.kiln(cell, lock)
        lacking = kiln.lacking(plan(cell, lock, kiln.fetcher.base))
        under = {each.key: each for top in lacking for each in layers_under(top)}
        for recipe in [*lacking, *kiln.lacking(tuple(under.values()))]:
            if isinstance(recipe, Debian | Packages | Built):
                tasks.setdefault(kiln.key_of(recipe), _Task(cell, lock, recipe, kiln))
    return tasks


def _send_inputs(project: Project, tasks: Iterable[_Task], exchange: Path) -> None:
    wanted: vendor.Wanted = {}
    for task in tasks:
        inputs = (each for recipe in made_with(task.recipe) for each in recipe.inputs)
        wanted |= vendor.downloads([*inputs, *pins_of("bwrap")], task.kiln.fetcher)
        wanted |= vendor.base_files(task.cell, task.lock, project.cache)
        wanted |= vendor.commits(task.cell, task.lock, project.cache) if isinstance(task.recipe, Built) else {}
    vendor.copy_inputs(wanted, Folder(exchange), project.cache, project.reporter)


@dataclass
class _Dispatcher:
    project: Project
    slurm: Slurm
    exchange: Path
    cores: int | None
    tasks: dict[str, _Task]
    """Those whose layers are not here yet."""

    def run(self) -> None:
        while self.tasks:
            self._submit([task for task in self.tasks.values() if not task.job and self._is_ready(task)])
            time.sleep(_POLL_SECONDS)
            queued = self.slurm.queued()
            for task in list(self.tasks.values()):
                if task.job and task.job.job_id not in queued:
                    self._settle(task, task.job)

    def _at_exchange(self, task: _Task) -> Kiln:
        """New each time, since a shared cache that has failed once is not asked again."""
        return replace(task.kiln, shared=SharedCache(str(self.exchange), self.project.cache, self.project.reporter))

    def _is_ready(self, task: _Task) -> bool:
        return all(task.kiln.key_of(each) not in self.tasks for each in layers_under(task.recipe))

    def _submit(self, tasks: list[_Task]) -> None:
        alike: dict[Needs, list[_Task]] = {}
        for task in tasks:
            self._at_exchange(task).layers(tuple(layers_under(task.recipe)))
            alike.setdefault(self._needs(task), []).append(task)
        for needs, same in sorted(alike.items(), key=lambda item: item[0], reverse=True):
            jobs = self.slurm.submit([self._order(task, needs.cores) for task in same], needs)
            for task, job in zip(same, jobs, strict=True):
                task.job = job

    def _needs(self, task: _Task) -> Needs:
        """A lost job may have run out of memory or time, so the next gets twice as much."""
        is_compiled = isinstance(task.recipe, Built)
        size = sum(each.size or 0 for each in task.recipe.inputs)
        cores = _SOURCE_CORES if is_compiled else min(_MOST_PACKING_CORES, 1 + size // _BYTES_PER_CORE)
        most_cores, most_megabytes = self.slurm.largest_node
        cores = min(cores, most_cores, self.cores or cores)
        megabytes = 2048 + (cores * BYTES_PER_JOB >> 20 if is_compiled else 0)
        minutes = 240 if is_compiled else 30
        return Needs(cores, min(megabytes << task.attempts, most_megabytes), minutes << task.attempts)

    def _order(self, task: _Task, cores: int) -> Order:
        matrix, cell, lock = self.project.matrix.absolute(), task.cell, task.lock.model_dump_json()
        return Order(matrix, cell.name, cell.platform.name, lock, task.recipe.key, cores, self.exchange)

    def _settle(self, task: _Task, job: Job) -> None:
        task.job, task.attempts, label = None, task.attempts + 1, task.recipe.label
        if failure := self.slurm.failure_of(job):
            raise failure.as_error()
        if not self._at_exchange(task).lacking((task.recipe,)):
            self.project.reporter.note(f"{label}: made by job {job.job_id}")
            del self.tasks[task.kiln.key_of(task.recipe)]
        elif task.attempts < _ATTEMPTS:
            self.project.reporter.warn(f"job {job.job_id} ended without the layer of {label}; submitting it again")
        else:
            hint = f"see {shown(job.paths.stdout)}; the nodes must see this folder, and the same Python"
            raise EnvkilnError(f"{_ATTEMPTS} jobs ended without the layer of {label}", hint=hint)
