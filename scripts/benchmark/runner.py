"""The rows for a CI runner that starts with nothing, while the registry has the cell's last image."""

import shutil
import statistics
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmark.code import WAYS, write_code
from benchmark.daemons import docker_daemon
from benchmark.dockerfile import write_context
from benchmark.measure import Figures, median_seconds
from benchmark.race import Row
from benchmark.stage import Registry, Stage
from envkiln.base.process import output_of
from envkiln.spec.cell import Cell

_RUNS = 3
_SMALL_WHEEL = "humanize"

Runner = Callable[[Stage, Registry, Cell], Figures]


def empty_runners(stage: Stage, name: str, builders: Sequence[str]) -> Iterator[Row]:
    """Time a publish from an empty runner. BuildKit runs only two changes, once each, since each takes minutes."""
    write_code(app := stage.folder / "app")
    (app / "weights.bin").touch()
    first, module = stage.project.cell(name), app / "src/team/__init__.py"
    packages = {"no change": first, "one more package": stage.with_a_small_package(name)}
    wheel = {"one more wheel": stage.with_a_wheel(_SMALL_WHEEL, name)}
    code = {f"one edited line, {way}": stage.with_keys(way, keys, name) for way, keys in WAYS.items()}
    plans: dict[str, tuple[Runner, int, dict[str, Cell]]] = {
        "envkiln": (_envkiln, _RUNS, packages | wheel | code),
        "BuildKit": (_buildkit, 1, packages),
    }
    for builder, (runner, runs, changes) in ((one, plans[one]) for one in builders if one in plans):
        with stage.registry() as registry:
            runner(stage, registry, first)
            for change, cell in changes.items():
                with _undone(registry):
                    if change in code:
                        runner(stage, registry, cell)
                        module.write_text(f"{module.read_text()}EDITED = 1\n")
                    yield f"empty runner, {change}", builder, _median(runner, runs, stage, registry, cell)


def _median(runner: Runner, runs: int, stage: Stage, registry: Registry, cell: Cell) -> Figures:
    def once() -> Figures:
        with _undone(registry):
            before = registry.received()
            return runner(stage, registry, cell) | {"pushed MB": (registry.received() - before) / 1e6}

    results = [once() for _ in range(runs)]
    medians = {figure: statistics.median(one[figure] for one in results) for figure in results[0]}
    return medians | {"slowest s": max(one["seconds"] for one in results)}


@contextmanager
def _undone(registry: Registry) -> Iterator[None]:
    """Restore the registry afterwards. Only its folder of links matters, since it decides which blobs exist."""
    links = registry.folder / "data/docker/registry/v2/repositories"
    with TemporaryDirectory(dir=registry.folder) as folder:
        saved = shutil.copytree(links, Path(folder, "links"))
        yield
        shutil.rmtree(links)
        saved.rename(links)


def _envkiln(stage: Stage, registry: Registry, cell: Cell) -> Figures:
    """Time envkiln. Its cache's size gives the bytes downloaded: layers, records, packages and helper programs."""
    with TemporaryDirectory(dir=stage.folder) as folder:
        matrix, cache = stage.project_of(cell).matrix.path, Path(folder, "cache")
        command = [sys.executable, "-m", "envkiln", "publish", f"-f{matrix}", cell.name, "--to", registry.address]
        seconds = median_seconds(lambda: output_of(command, env={"ENVKILN_CACHE": str(cache)}, cwd=Path(folder)), 1)
        downloaded = sum(path.stat().st_size for path in cache.glob("downloads/*"))
    return {"seconds": seconds, "downloaded MB": downloaded / 1e6}


def _buildkit(stage: Stage, registry: Registry, cell: Cell) -> Figures:
    """Time BuildKit, with its last pushed image as the cache. Only its downloads from the registry are counted."""
    with docker_daemon() as docker, TemporaryDirectory(dir=stage.folder) as folder:
        write_context(Path(folder), stage.project_of(cell), cell, registry.base)
        image, served = registry.reference(cell), registry.served()
        caches = [f"--cache-from=type=registry,ref={image}", "--cache-to=type=inline"]
        command = ["docker-buildx", "build", "--network=host", "--push", f"--tag={image}", *caches, folder]
        seconds = median_seconds(lambda: output_of(command, env=docker.env), 1)
    return {"seconds": seconds, "downloaded MB": (registry.served() - served) / 1e6}
