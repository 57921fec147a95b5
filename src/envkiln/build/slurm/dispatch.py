"""Builds each missing layer once, in a Slurm job that is submitted when the layers below it are ready."""

import shutil
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from envkiln.base.atomic import locked
from envkiln.base.errors import EnvkilnError, shown
from envkiln.build import vendor
from envkiln.build.assemble import CellBuild
from envkiln.build.builder import ImageBuilder
from envkiln.build.slurm.client import Resources, Slurm, SlurmJob
from envkiln.build.slurm.tasks import LayerRequest, layers_under, made_with
from envkiln.layers.parallelism import BYTES_PER_JOB
from envkiln.layers.provider import LayerProvider
from envkiln.plan.recipes import InstalledDebs, PackageLayer, Recipe, SourceBuild
from envkiln.store.buckets.folder import Folder
from envkiln.store.shared_cache import SharedCache
from envkiln.tools import pins_of

_ATTEMPTS = 3
_POLL_SECONDS = 2
_SOURCE_CORES = 16
_BYTES_PER_CORE = 100_000_000
"""The download size of packages for which a job gets one more core."""
_MOST_PACKING_CORES = 8


@dataclass(eq=False)
class _Task:
    build: CellBuild
    recipe: Recipe
    attempts: int = 0
    job: SlurmJob | None = None

    @property
    def provider(self) -> LayerProvider:
        return self.build.provider


def make_on_slurm(builder: ImageBuilder, cores: int | None, builds: Sequence[CellBuild]) -> set[str]:
    """Build the missing layers on Slurm, put them in the cache, and return their recipes' keys.

    The caller must have marked the cache as in use. `cores` is the most cores that one job may request.
    """
    folder = builder.layout.path.absolute().with_name("slurm")
    slurm = Slurm(folder / "logs")
    (folder / "logs").mkdir(parents=True, exist_ok=True)
    # The lock gives one build at a time the exchange folder, so it can also delete what a killed build left there.
    exchange = folder / "exchange"
    with locked(folder / "logs" / ".lock"):
        tasks = _tasks(builds)
        keys = {task.recipe.key for task in tasks.values()}
        try:
            _send_inputs(builder, tasks.values(), exchange)
            with builder.reporter.task(f"make {len(tasks)} layers on Slurm"):
                _Dispatcher(builder, slurm, exchange, cores, tasks).run()
        finally:
            try:
                slurm.cancel([task.job for task in tasks.values() if task.job])
            except EnvkilnError as error:
                builder.reporter.warn(f"jobs named envkiln may still be queued: {error.cause}")
            shutil.rmtree(exchange, ignore_errors=True)
    return keys


def _tasks(builds: Sequence[CellBuild]) -> dict[str, _Task]:
    """Return a task for each missing layer of Debian, packages or sources.

    The other layers are quick to make or need the whole image, so this host makes them.
    """
    tasks: dict[str, _Task] = {}
    for build in builds:
        provider = build.provider
        lacking = provider.lacking(build.recipes)
        under = {recipe.key: recipe for top in lacking for recipe in layers_under(top)}
        for recipe in [*lacking, *provider.lacking(tuple(under.values()))]:
            if isinstance(recipe, InstalledDebs | PackageLayer | SourceBuild):
                tasks.setdefault(provider.key_of(recipe), _Task(build, recipe))
    return tasks


def _send_inputs(builder: ImageBuilder, tasks: Iterable[_Task], exchange: Path) -> None:
    wanted: vendor.Downloads = {}
    for task in tasks:
        inputs = (pin for recipe in made_with(task.recipe) for pin in recipe.inputs)
        wanted |= vendor.downloads([*inputs, *pins_of("bwrap")], task.provider.fetcher)
        wanted |= vendor.base_files(task.build.cell, task.build.lock, builder.cache)
        if isinstance(task.recipe, SourceBuild):
            wanted |= vendor.commits(task.build.cell, task.build.lock, builder.cache)
    vendor.copy_inputs(wanted, Folder(exchange), builder.cache, builder.reporter)


@dataclass
class _Dispatcher:
    builder: ImageBuilder
    slurm: Slurm
    exchange: Path
    cores: int | None
    tasks: dict[str, _Task]
    """The tasks whose layers have not arrived yet."""

    def run(self) -> None:
        while self.tasks:
            self._submit([task for task in self.tasks.values() if not task.job and self._is_ready(task)])
            time.sleep(_POLL_SECONDS)
            queued = self.slurm.queued()
            for task in list(self.tasks.values()):
                if task.job and task.job.job_id not in queued:
                    self._settle(task, task.job)

    def _at_exchange(self, task: _Task) -> LayerProvider:
        """Return a layer provider whose shared cache is the folder that this host shares with the Slurm nodes.

        Each call makes a new one, since a shared cache stays disabled after one failure.
        """
        exchange = SharedCache(str(self.exchange), self.builder.cache, self.builder.reporter)
        return replace(task.provider, shared=exchange, withheld=None)

    def _is_ready(self, task: _Task) -> bool:
        return all(task.provider.key_of(lower) not in self.tasks for lower in layers_under(task.recipe))

    def _submit(self, tasks: list[_Task]) -> None:
        alike: dict[Resources, list[_Task]] = {}
        for task in tasks:
            self._at_exchange(task).layers(tuple(layers_under(task.recipe)))
            alike.setdefault(self._resources(task), []).append(task)
        for resources, same in sorted(alike.items(), key=lambda item: item[0], reverse=True):
            jobs = self.slurm.submit([self._request(task, resources.cores) for task in same], resources)
            for task, job in zip(same, jobs, strict=True):
                task.job = job

    def _resources(self, task: _Task) -> Resources:
        """Return the resources for a task's job. Each retry doubles the memory and time, in case the job ran out of
        them.
        """
        is_compiled = isinstance(task.recipe, SourceBuild)
        size = sum(pin.size or 0 for pin in task.recipe.inputs)
        cores = _SOURCE_CORES if is_compiled else min(_MOST_PACKING_CORES, 1 + size // _BYTES_PER_CORE)
        most_cores, most_megabytes = self.slurm.largest_node
        cores = min(cores, most_cores, self.cores or cores)
        megabytes = 2048 + (cores * BYTES_PER_JOB >> 20 if is_compiled else 0)
        minutes = 240 if is_compiled else 30
        return Resources(cores, min(megabytes << task.attempts, most_megabytes), minutes << task.attempts)

    def _request(self, task: _Task, cores: int) -> LayerRequest:
        cell, lock = task.build.cell, task.build.lock.model_dump_json()
        matrix = cell.environment.origin.file.absolute()
        return LayerRequest(matrix, cell.name, cell.platform.name, lock, task.recipe.key, cores, self.exchange)

    def _settle(self, task: _Task, job: SlurmJob) -> None:
        task.job, task.attempts, label = None, task.attempts + 1, task.recipe.label
        if failure := self.slurm.failure_of(job):
            raise failure
        if not self._at_exchange(task).lacking((task.recipe,)):
            self.builder.reporter.note(f"{label}: made by job {job.job_id}")
            del self.tasks[task.provider.key_of(task.recipe)]
        elif task.attempts < _ATTEMPTS:
            self.builder.reporter.warn(
                f"job {job.job_id} ended without producing the layer of {label}; submitting it again"
            )
        else:
            hint = f"see {shown(job.paths.stdout)}; the nodes need access to this folder and to the same Python"
            raise EnvkilnError(f"{_ATTEMPTS} jobs ended without producing the layer of {label}", hint=hint)
