"""Prints a line for each measurement as it is made, and writes them all to build/bench.json."""

import argparse
import json
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmark.builders import BUILDERS
from benchmark.daemons import program
from benchmark.race import Row, pulls, race
from benchmark.scale import shipped_matrix, start_up
from benchmark.solving import solving
from benchmark.stage import CHECKOUT, GROWING, Stage
from envkiln import EnvkilnError

_RACES = {"cpu": GROWING, "cuda": "plain:*11.3", "cpu-pyc": "compiled:*cpu", "cuda-pyc": "compiled:*11.3"}
_PARTS = ["start-up", "solving", *_RACES, "pulls", "matrix"]
_PROGRAMS = ("docker", "dockerd", "docker-buildx", "docker-registry", "buildah", "micromamba")


def rows(parts: Sequence[str], builders: Sequence[str], folder: Path) -> Iterator[Row]:
    stage = cache(lambda: Stage(folder))
    others: dict[str, Callable[[], Iterator[Row]]] = {
        "start-up": lambda: start_up(folder),
        "solving": lambda: solving(folder),
        "pulls": lambda: pulls(stage()),
        "matrix": shipped_matrix,
    }
    for part in parts:
        yield from race(stage(), _RACES[part], builders) if part in _RACES else others[part]()


def main() -> None:
    parser = argparse.ArgumentParser(prog="make bench", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(_PARTS)}; all by default")
    parser.add_argument("--builder", action="append", choices=list(BUILDERS), help="all by default")
    arguments = parser.parse_args()
    if unknown := set(parts := arguments.parts or _PARTS) - set(_PARTS):
        parser.error(f"there is no part {unknown.pop()}")
    if set(parts) - {"start-up", "solving", "matrix"} and (os.geteuid() or not all(map(program, _PROGRAMS))):
        sys.exit(f"the peers need root, and {', '.join(_PROGRAMS)}; docs/development.md says where to get them")
    (output := CHECKOUT / "build" / "bench.json").parent.mkdir(exist_ok=True)
    results = []
    with TemporaryDirectory(prefix="bench-") as folder:
        for work, who, figures in rows(parts, arguments.builder or list(BUILDERS), Path(folder)):
            print(
                f"{work:38} {who:20}", ", ".join(f"{figure:.2f} {name}" for name, figure in figures.items()), flush=True
            )
            results.append({"work": work, "by": who} | figures)
            output.write_text(json.dumps(results, indent=2) + "\n")


try:
    main()
except EnvkilnError as error:
    sys.exit(str(error))
