"""The rows for an image with a team's code and weights: an edit, very large weights, and a slim server."""

import os
import shutil
import statistics
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmark.builders import BUILDERS, Work, envkiln
from benchmark.measure import Figures, measured, median_seconds
from benchmark.race import Row
from benchmark.stage import CHECKOUT, Registry, Stage

_EDITS = 7
_CHUNK = 10_000_000
_CODE = ("build", "layers", "plan", "sandbox", "store")
"""Folders of envkiln's own source, which stand for a team's."""
_PYPROJECT = 'build-system.requires = ["setuptools"]\nproject = {name = "team", version = "1.0"}\n'
WAYS = {
    "copied": "  files: {/app: ../app}\n",
    "installed": "  files: {/app/weights.bin: ../app/weights.bin}\n  when: [{unless: {cuda: none}, pip: [../app]}]\n",
}
_SERVER = "environments:\n  server: {python: 3.12, pip: [fastapi, uvicorn], slim: true}\n"
_WEIGHTS = "environments:\n  weights: {python: 3.12, conda_cli: false, files: {/weights: ../weights}}\n"


def editing(stage: Stage, name: str, builders: Sequence[str]) -> Iterator[Row]:
    """Time a one-line edit, after each builder has pushed the cell with 1 GB of weights and kept its caches."""
    write_code(app := stage.folder / "app")
    _write_weights(app / "weights.bin", 1)
    cells = {way: stage.with_keys(way, keys, name) for way, keys in WAYS.items()}
    for builder in (one for one in builders if one != "buildah"):
        with stage.registry() as registry, BUILDERS[builder](stage, registry) as prepare:
            for way in cells if builder == "envkiln" else ["copied"]:
                work = prepare(cells[way], "push")
                work()
                yield f"one edited line, {way}", builder, _after_edits(work, app, registry)
        stage.empty_the_cache()


def write_code(app: Path) -> None:
    shutil.rmtree(app, ignore_errors=True)
    for folder in _CODE:
        shutil.copytree(CHECKOUT / "src/envkiln" / folder, app / "src/team" / folder, ignore=lambda *_: ["__pycache__"])
    (app / "src/team/__init__.py").touch()
    (app / "pyproject.toml").write_text(_PYPROJECT)


def packing_weights(stage: Stage) -> Iterator[Row]:
    """Time the packing of large weights, with the packages' layers already cached."""
    (folder := stage.folder / "weights").mkdir()
    (folder / "config.json").write_text("{}")
    cell = stage.cell_of("large", _WEIGHTS)
    with stage.registry() as registry, envkiln(stage, registry) as prepare:
        prepare(cell, "build")()
        _write_weights(folder / "weights.bin", 10)
        yield "10 GB of weights", "envkiln, build", measured(prepare(cell, "build"), stage.folder, registry.folder)
    shutil.rmtree(folder)
    stage.empty_the_cache()


def slim_server(stage: Stage, builders: Sequence[str]) -> Iterator[Row]:
    """Compare a slim image's size with that of the same lock, installed by BuildKit on the same Debian."""
    cell = stage.cell_of("slim", _SERVER)
    for builder in (one for one in builders if one != "buildah"):
        with stage.registry() as registry, BUILDERS[builder](stage, registry) as prepare:
            prepare(cell, "push")()
            yield "a FastAPI image", builder, {"image MB": registry.image_size(cell) / 1e6}


def _after_edits(work: Work, app: Path, registry: Registry) -> Figures:
    """Time several edits, each to another module, since modules are in layers of different sizes."""
    modules, seconds, sizes = sorted(app.glob("src/team/*/[a-z]*.py")), [], []
    for module in modules[:: len(modules) // _EDITS][:_EDITS]:
        module.write_text(f"{module.read_text()}EDITED = 1\n")
        before = registry.received()
        seconds.append(median_seconds(work, runs=1))
        sizes.append((registry.received() - before + len(registry.last_manifest())) / 1e3)
    return {
        "seconds": statistics.median(seconds),
        "slowest s": max(seconds),
        "pushed kB": statistics.median(sizes),
        "most kB": max(sizes),
    }


def _write_weights(path: Path, gigabytes: int) -> None:
    with path.open("wb") as file:
        file.writelines(os.urandom(_CHUNK) for _ in range(gigabytes * 10**9 // _CHUNK))
