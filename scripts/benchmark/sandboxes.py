"""The rows that compare a cold build without namespaces to the usual one."""

import json
import statistics
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmark.measure import median_seconds
from benchmark.race import Row
from benchmark.stage import Stage
from envkiln.base.process import output_of
from envkiln.spec.cell import Cell

_SMALL = "environments: {small: {python: 3.12, conda_cli: false, pip: [six]}}"
_KINDS = ("namespaces", "landlock")
_RUNS = 3


def without_namespaces(stage: Stage, name: str) -> Iterator[Row]:
    """Time each sandbox. These builds also install Debian, since dpkg makes the most system calls."""
    for cell in (stage.cell_of("small", _SMALL), stage.project.cell(name)):
        # The kinds take turns, so that a change in the machine's load hits both.
        turns = [[_cold_build(stage, cell, kind) for kind in _KINDS] for _ in range(_RUNS)]
        assert len({digest for turn in turns for _, digest in turn}) == 1, "the kinds gave different images"
        for kind, runs in zip(_KINDS, zip(*turns, strict=True), strict=True):
            seconds = [taken for taken, _ in runs]
            figures = {"seconds": statistics.median(seconds), "fastest s": min(seconds), "slowest s": max(seconds)}
            yield cell.name, f"envkiln, {kind}", figures


def _cold_build(stage: Stage, cell: Cell, kind: str) -> tuple[float, str]:
    printed: list[str] = []
    with TemporaryDirectory(dir=stage.folder) as folder:
        matrix = stage.project_of(cell).matrix.path
        line = [sys.executable, "-m", "envkiln", "build", "--frozen", "--json", f"-f{matrix}", cell.name]
        env = {"ENVKILN_CACHE": f"{folder}/cache", "ENVKILN_SANDBOX": kind}
        seconds = median_seconds(lambda: printed.append(output_of(line, env=env, cwd=Path(folder))), runs=1)
    return seconds, json.loads(printed[0])[0]["digest"]
