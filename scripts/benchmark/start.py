"""How long a node with no image takes until a job's first training step has ended."""

import os
import shutil
import time
from collections.abc import Iterator

from benchmark.measure import Figures, measured, medians
from benchmark.node import node_beside
from benchmark.race import Row
from benchmark.stage import Registry, Stage
from envkiln.spec.cell import Cell

TRAINING_STEP = """
import os, torch
from torch import nn
model = nn.Sequential(nn.Conv2d(3, 16, 3), nn.BatchNorm2d(16), nn.ReLU(), nn.Flatten(), nn.Linear(16 * 30 * 30, 10))
optimizer = torch.optim.AdamW(model.parameters())
data = torch.utils.data.TensorDataset(torch.randn(32, 3, 32, 32), torch.randint(10, (32,)))
images, labels = next(iter(torch.utils.data.DataLoader(data, batch_size=32)))
nn.functional.cross_entropy(model(images), labels).backward()
optimizer.step()
os._exit(0)
"""
"""A job that differs from the one in `envkiln test`, for which the index is tuned, as a user's job would. It skips
Python's shutdown, which reads more of each library, since a real job would go on to its next step."""
_CURRENT_FLEET = "nodes: {a100: {gpu: A100, driver: 580, runtime: containerd 2.1}}\n"


def lazy_start(stage: Stage, name: str) -> Iterator[Row]:
    stage.empty_the_cache()
    cell = (project := stage.project).cell(name)
    with stage.registry() as registry:
        project.build([cell], frozen=True)
        project.test([cell])
        release = stage.folder / "release.json"
        figures = measured(
            lambda: project.publish([cell], [registry.address], lazy="v1", release=release, allow_audit_errors=True),
            stage.folder,
            registry.folder,
        )
        yield cell.name, "publish --lazy", figures
        stage.empty_the_cache()
        yield cell.name, "start, after a full pull", _median(stage, registry, cell, lazily=False)
        yield cell.name, "start, lazily", _median(stage, registry, cell, lazily=True)


def full_pulls(stage: Stage, name: str) -> Iterator[Row]:
    """Time a start with the same packages in edition 2's gzip layers and in the newest edition's zstd layers."""
    for label, cell in (("edition 2", stage.in_edition(2, name)), ("zstd", stage.for_a_fleet(_CURRENT_FLEET, name))):
        with stage.registry() as registry:
            stage.project_of(cell).build([cell], frozen=True, push=registry.address)
            shutil.rmtree(stage.project.layout.path)
            yield cell.name, f"start, {label}", _median(stage, registry, cell, lazily=False)
    stage.empty_the_cache()


def started(registry: Registry, cell: Cell, *, lazily: bool) -> Figures:
    with node_beside(registry.folder / "data") as node:
        os.sync()
        start = time.monotonic()
        node.pull(cell.name, lazily=lazily)
        pulled, before = time.monotonic(), node.fetched
        node.run(cell.name, "python", "-c", TRAINING_STEP, lazily=lazily)
        times = {"seconds": time.monotonic() - start, "pull s": pulled - start}
        sizes = {"fetched MB": node.fetched, "before the start MB": before, "image MB": registry.image_size(cell)}
        return times | {figure: size / 1e6 for figure, size in sizes.items()} | {"lazy layers": node.lazy_layers}


def _median(stage: Stage, registry: Registry, cell: Cell, *, lazily: bool) -> Figures:
    return medians([started(registry, cell, lazily=lazily) for _ in range(stage.runs)])
