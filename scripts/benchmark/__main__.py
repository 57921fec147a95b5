"""Prints a line for each measurement as it is made, and writes them all to build/bench.json."""

import argparse
import json
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmark import node
from benchmark.builders import BUILDERS
from benchmark.code import editing, packing_weights, slim_server
from benchmark.daemons import program
from benchmark.headline import from_a_fresh_clone
from benchmark.race import Row, adding, publishing, pulls, race
from benchmark.runner import empty_runners
from benchmark.sandboxes import without_namespaces
from benchmark.scale import shipped_matrix, start_up, testing
from benchmark.solving import solving
from benchmark.stage import CHECKOUT, Stage
from benchmark.start import full_pulls, lazy_start
from envkiln import EnvkilnError

_RACES = {"pypi": "*13.0", "conda": "*12.4", "cuda": "*11.3", "cpu": "*cpu"}
_PARTS = [
    "start-up",
    "solving",
    "testing",
    *_RACES,
    "publish",
    "adding",
    "pulls",
    "start",
    "headline",
    "edit",
    "runner",
    "sandboxes",
    "weights",
    "slim",
    "matrix",
]
_WITHOUT_PEERS = {"start-up", "solving", "testing", "headline", "matrix"}
_PROGRAMS = ("docker", "dockerd", "docker-buildx", "docker-registry", "buildah", "micromamba")


def rows(parts: Sequence[str], builders: Sequence[str], runs: int, folder: Path) -> Iterator[Row]:
    stage = cache(lambda: Stage(folder, runs))
    others: dict[str, Callable[[], Iterator[Row]]] = {
        "start-up": lambda: start_up(folder),
        "solving": lambda: solving(folder),
        "testing": lambda: testing("train:pytorch*-cpu"),
        "publish": lambda: publishing(stage(), _RACES["cpu"]),
        "adding": lambda: adding(stage(), _RACES["cpu"], builders),
        "pulls": lambda: (row for race in ("pypi", "cpu") for row in pulls(stage(), _RACES[race])),
        "start": lambda: chain(lazy_start(stage(), _RACES["pypi"]), full_pulls(stage(), _RACES["conda"])),
        "headline": lambda: from_a_fresh_clone(folder),
        "edit": lambda: editing(stage(), _RACES["pypi"], builders),
        "runner": lambda: empty_runners(stage(), _RACES["pypi"], builders),
        "sandboxes": lambda: without_namespaces(stage(), _RACES["cpu"]),
        "weights": lambda: packing_weights(stage()),
        "slim": lambda: slim_server(stage(), builders),
        "matrix": shipped_matrix,
    }
    for part in parts:
        yield from race(stage(), _RACES[part], builders) if part in _RACES else others[part]()


def main() -> None:
    parser = argparse.ArgumentParser(prog="make bench", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(_PARTS)}; all by default")
    parser.add_argument("--builder", action="append", choices=list(BUILDERS), help="all by default")
    parser.add_argument("--runs", type=int, default=3, help="of each cold build by envkiln, and of each start")
    arguments = parser.parse_args()
    if unknown := set(parts := arguments.parts or _PARTS) - set(_PARTS):
        parser.error(f"there is no part {unknown.pop()}")
    if set(parts) - _WITHOUT_PEERS and (os.geteuid() or not all(map(program, _PROGRAMS))):
        sys.exit(f"the peers need root, and {', '.join(_PROGRAMS)}; docs/development.md says where to get them")
    if "start" in parts and not all(map(program, node.PROGRAMS)):
        sys.exit(f"a node needs {', '.join(node.PROGRAMS)}; docs/development.md says where to get them")
    (output := CHECKOUT / "build" / "bench.json").parent.mkdir(exist_ok=True)
    # Without bytecode, each start of envkiln would compile its modules again, unlike an installed copy.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    results = []
    with TemporaryDirectory(prefix="bench-") as folder:
        for work, who, figures in rows(parts, arguments.builder or list(BUILDERS), arguments.runs, Path(folder)):
            print(
                f"{work:38} {who:30}", ", ".join(f"{figure:.2f} {name}" for name, figure in figures.items()), flush=True
            )
            results.append({"work": work, "by": who} | figures)
            output.write_text(json.dumps(results, indent=2) + "\n")


try:
    main()
except EnvkilnError as error:
    sys.exit(str(error))
