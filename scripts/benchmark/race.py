"""The rows in which envkiln, BuildKit and buildah build the same lock."""

from collections.abc import Iterator, Sequence

from benchmark.builders import BUILDERS, envkiln
from benchmark.daemons import docker_daemon
from benchmark.floor import floor_of
from benchmark.measure import Figures, measured
from benchmark.stage import GROWING, Stage
from envkiln.spec.cell import Cell

Row = tuple[str, str, Figures]
"""The work, who did it, and what it cost."""


def race(stage: Stage, name: str, builders: Sequence[str]) -> Iterator[Row]:
    """From an empty cache. The CPU cell without bytecode then gains a package."""
    cell = stage.project.cell(name)
    for builder in builders:
        ways = ["push"] if builder == "envkiln" else ["split", "one step"]
        added = [(stage.edited.cell(name), way) for way in ways if name == GROWING]
        yield from _builds(stage, builder, [(cell, ways[0]), *added])
    if cell.environment == "plain":
        yield from _builds(stage, "envkiln", [(cell, "publish")])
        yield cell.name, "floor", floor_of(stage, cell)


def _builds(stage: Stage, builder: str, builds: Sequence[tuple[Cell, str]]) -> Iterator[Row]:
    with stage.registry() as registry, BUILDERS[builder](stage, registry) as prepare:
        for earlier, (cell, way) in enumerate(builds):
            before = registry.received()
            figures = measured(prepare(cell, way), stage.folder)
            sizes = {"pushed MB": (registry.received() - before) / 1e6, "image MB": registry.image_size(cell) / 1e6}
            yield "one more package" if earlier else cell.name, f"{builder}, {way}", figures | sizes


def pulls(stage: Stage) -> Iterator[Row]:
    """What a Docker node that has the old image pulls for the new."""
    changes = {
        "one more package": (stage.project.cell(GROWING), stage.edited.cell(GROWING)),
        "a patch release": (stage.project.cell("patched:*.0-*"), stage.project.cell("patched:*.1-*")),
    }
    with stage.registry() as registry, envkiln(stage, registry) as prepare:
        for change, cells in changes.items():
            with docker_daemon() as docker:
                for cell in cells:
                    received, served = registry.received(), registry.served()
                    prepare(cell, "push")()
                    docker("pull", registry.reference(cell))
                docker.run(registry.reference(cell), "python", "-c", "import torch")
            sizes = {
                "pushed MB": registry.received() - received,
                "pulled MB": registry.served() - served,
                "image MB": registry.image_size(cell),
            }
            yield f"pull after {change}", "Docker", {name: size / 1e6 for name, size in sizes.items()}
