"""The rows in which envkiln, BuildKit and buildah build the same lock, and what a node then pulls."""

from collections.abc import Iterator, Sequence

from benchmark.builders import BUILDERS, envkiln
from benchmark.daemons import docker_daemon
from benchmark.measure import Figures, measured, medians
from benchmark.stage import Stage
from envkiln.spec.cell import Cell

Row = tuple[str, str, Figures]
"""The work, who did it, and what it cost."""


def race(stage: Stage, name: str, builders: Sequence[str]) -> Iterator[Row]:
    """Time each builder from an empty cache to a registry."""
    cell = stage.project.cell(name)
    for builder in builders:
        yield _median(stage, cell, "push") if builder == "envkiln" else _build(stage, builder, cell, "push")


def publishing(stage: Stage, name: str) -> Iterator[Row]:
    yield _median(stage, stage.project.cell(name), "publish")


def adding(stage: Stage, name: str, builders: Sequence[str]) -> Iterator[Row]:
    """Time the addition of one package, after each builder has built the cell and kept its caches."""
    cells = stage.project.cell(name), stage.with_a_small_package(name)
    for builder in builders:
        with stage.registry() as registry, BUILDERS[builder](stage, registry) as prepare:
            prepare(cells[0], "push")()
            before, figures = registry.received(), measured(prepare(cells[1], "push"), stage.folder, registry.folder)
            yield "one more package", builder, figures | {"pushed MB": (registry.received() - before) / 1e6}


def pulls(stage: Stage, name: str) -> Iterator[Row]:
    """Measure what a Docker node pulls after each change, when it already has the cell."""
    changes = {
        "nothing": stage.project.cell(name),
        "one more package": stage.with_a_small_package(name),
        "a change to Debian": stage.with_another_debian(name),
    }
    with stage.registry() as registry, envkiln(stage, registry) as prepare, docker_daemon() as docker:
        for change, cell in changes.items():
            received = registry.received()
            prepare(cell, "push")()
            served = registry.served()
            docker("pull", registry.reference(cell))
            docker.run(registry.reference(cell), "python", "-c", "import torch")
            sizes = {
                "pushed MB": registry.received() - received,
                "pulled MB": registry.served() - served,
                "image MB": registry.image_size(cell),
            }
            yield cell.name, f"pull after {change}", {figure: size / 1e6 for figure, size in sizes.items()}


def _median(stage: Stage, cell: Cell, way: str) -> Row:
    return cell.name, f"envkiln, {way}", medians([_build(stage, "envkiln", cell, way)[2] for _ in range(stage.runs)])


def _build(stage: Stage, builder: str, cell: Cell, way: str) -> Row:
    stage.empty_the_cache()
    with stage.registry() as registry, BUILDERS[builder](stage, registry) as prepare:
        figures = measured(prepare(cell, way), stage.folder, registry.folder)
        return cell.name, builder, figures | {"image MB": registry.image_size(cell) / 1e6}
