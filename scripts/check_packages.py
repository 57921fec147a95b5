"""Builds a cell for each topic of the shipped real calls, and reports the result of each call in `envkiln test`.

A topic's cell has the first package that each of its calls names, and any other packages that the call needs. The exit
status is 1 if a cell can't be built or a call fails.
"""

import argparse
import json
import shutil
import sys
from collections import Counter
from collections.abc import Iterator, Mapping
from importlib.resources import files
from pathlib import Path

import yaml
from packaging.requirements import Requirement

from envkiln import EnvkilnError, Project
from envkiln.judge.testing.call_table import RealCall, shipped_calls

_TOPICS = Path(str(files("envkiln.judge.testing") / "calls"))
_TOPICS_WITH_TORCH = {"audio", "llm", "torch"}
_FROM_CONDA = {"torch"}
_NEEDING_A_GPU = {"vllm"}


def calls_of(topic: str) -> dict[str, RealCall]:
    return {name: shipped_calls()[name] for name in yaml.safe_load((_TOPICS / f"{topic}.yaml").read_text())}


def cell_for(topic: str, calls: Mapping[str, RealCall]) -> dict[str, object]:
    names = {Requirement(line).name for call in calls.values() for line in (call.when[0], *call.companions)}
    keys = {"python": "3.12", "conda_cli": False, "pip": sorted(names - _FROM_CONDA - _NEEDING_A_GPU)}
    # Take PyTorch from conda, whose CPU build is gigabytes smaller than PyPI's.
    return {**keys, "pytorch": "2.10"} if topic in _TOPICS_WITH_TORCH else keys


def outcomes(topic: str, folder: Path) -> Iterator[tuple[str, str, str]]:
    """Yield each call's name, its status and the message from `test`."""
    calls = calls_of(topic)
    (matrix := folder / "matrix.yaml").write_text(json.dumps({"environments": {topic: cell_for(topic, calls)}}))
    project = Project(matrix, layout=folder / "oci")
    try:
        [built] = project.build(project.cells())
        results = {result.name: result for result in project.test([built.cell]) if result.group == "call"}
    except EnvkilnError as error:
        yield f"the cell {topic}", "failed", str(error)
        return
    finally:
        shutil.rmtree(folder / "oci", ignore_errors=True)
    for name, call in calls.items():
        if result := results.get(f"{name} {call.does}"):
            yield name, result.status, result.message
        else:
            yield name, "not made", f"the cell has no {' with '.join([call.when[0], *call.companions])}"


def main() -> None:
    topics = sorted(path.stem for path in _TOPICS.glob("*.yaml"))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("topics", nargs="*", metavar="TOPIC", help=f"any of {', '.join(topics)}; all by default")
    chosen = parser.parse_args().topics or topics
    if unknown := sorted(set(chosen) - set(topics)):
        parser.error(f"unknown topic '{unknown[0]}'; there are {', '.join(topics)}")
    (folder := Path("build/packages")).mkdir(parents=True, exist_ok=True)
    counts: Counter[str] = Counter()
    for topic in chosen:
        for name, status, message in outcomes(topic, folder):
            counts[status] += 1
            print(f"{status}: {name}", *message.splitlines(), sep="\n    ", flush=True)
    print(json.dumps(counts))
    sys.exit(bool(counts["failed"]))


if __name__ == "__main__":
    main()
