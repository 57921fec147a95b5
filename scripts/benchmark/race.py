"""The rows in which envkiln, BuildKit and buildah build the same lock."""

from collections.abc import Iterator, Sequence

from benchmark.builders import BUILDERS, envkiln
from benchmark.daemons import docker_daemon
from benchmark.floor import floor_of
from benchmark.measure import Figures, measured
from benchmark.stage import Registry, Stage
from envkiln.spec.cell import Cell

Row = tuple[str, str, Figures]
"""The work, who did it, and what it cost."""


def race(stage: Stage, name: str, builders: Sequence[str]) -> Iterator[Row]:
    """From an empty cache. The CPU cell without bytecode then gains a package."""
    cell = stage.project.cell(name)
    for builder in builders:
        ways = ["push"] if builder == "envkiln" else ["split", "one step"]
        added = [(stage.project.cell("added"), way) for way in ways if cell.environment == "plain" and not cell.cuda]
        yield from _builds(stage, builder, [(cell, ways[0]), *added])
    if cell.environment == "plain":
        yield from _builds(stage, "envkiln", [(cell, "publish")])
        yield cell.name, "floor", floor_of(stage, cell)


def _builds(stage: Stage, builder: str, builds: Sequence[tuple[Cell, str]]) -> Iterator[Row]:
    with stage.registry() as registry, BUILDERS[builder](stage, registry) as prepare:
        for cell, way in builds:
            before = registry.stored()
            figures = measured(prepare(cell, way), stage.folder)
            sizes = {"pushed MB": (registry.stored() - before) / 1e6, "image MB": registry.image_size(cell) / 1e6}
            yield cell.name, f"{builder}, {way}", figures | sizes


def pulls(stage: Stage) -> Iterator[Row]:
    """What a Docker node that has the old image pulls for the new."""
    changes = {"one more package": ("plain:*cpu", "added"), "a patch release": ("patched:*.0-*", "patched:*.1-*")}
    with stage.registry() as registry, envkiln(stage, registry) as prepare:
        for change, names in changes.items():
            old, new = map(stage.project.cell, names)
            for cell in (old, new):
                prepare(cell, "push")()
            yield f"pull after {change}", "Docker", _pulled(registry, old, new)


def _pulled(registry: Registry, old: Cell, new: Cell) -> Figures:
    with docker_daemon() as docker:
        docker("pull", registry.reference(old))
        before = registry.served()
        docker("pull", registry.reference(new))
        docker.run(registry.reference(new), "python", "-c", "import torch")
    return {"pulled MB": (registry.served() - before) / 1e6, "image MB": registry.image_size(new) / 1e6}
