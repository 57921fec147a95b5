"""Pins each of forty old package versions alone, and runs its real calls both in a cell and as plain uv installs it."""

import argparse
import json
import shutil
import subprocess
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import uv
import yaml

from envkiln import Project
from envkiln.base.errors import EnvkilnError
from envkiln.judge.testing.call import SECONDS_FOR_A_CALL, call_command, call_verdict
from envkiln.judge.testing.call_table import calls_that_apply
from envkiln.sandbox.interface import Outcome
from envkiln.spec.language.requirements import requirement_name
from envkiln.store.fetch.mirrors import index_urls

_PINS = Path(__file__).with_suffix(".yaml")
_LIST = "import importlib.metadata as m, json; print(json.dumps({d.name: d.version for d in m.distributions()}))"


class Trial:
    """A trial of one pinned package. uv's install runs in a Python-only cell, so both sides share a system and uid."""

    def __init__(self, folder: Path, python: str, line: str) -> None:
        self.folder, self.python, self.line = folder, python, line

    def with_envkiln(self) -> str:
        return self._failure([self.line], [])

    def with_uv(self) -> str:
        shutil.rmtree(target := self.folder / "uv", ignore_errors=True)
        options = [f"--target={target}", f"--python-version={self.python}", f"--default-index={index_urls(())[-1]}"]
        words = [uv.find_uv_bin(), "pip", "install", "--no-config", "--system-certs", *options, self.line]
        if (done := subprocess.run(words, capture_output=True, text=True, check=False)).returncode:
            return f"uv can't install it: {' '.join(done.stderr.split())[-300:]}"
        return self._failure([], [f"{target}:/uv:ro"])

    def _failure(self, pip: list[str], mounts: list[str]) -> str:
        """Return what went wrong, or "" if every call of the package passed."""
        name = requirement_name(self.line) if pip else "bare"
        keys = {"python": self.python, "conda_cli": False, "bytecode": False, "pip": pip}
        (matrix := self.folder / "matrix.yaml").write_text(json.dumps({"environments": {name: keys}}))
        project = Project(matrix, layout=self.folder / "oci")
        try:
            [built] = project.build(project.cells())
        except EnvkilnError as error:
            return f"it doesn't build: {error.cause[-300:]}"

        def run(command: list[str], env: dict[str, str]) -> Outcome:
            words = ["timeout", str(SECONDS_FOR_A_CALL), *command]
            variables = env | ({"PYTHONPATH": "/uv"} if mounts else {})
            return project.run(built.cell, words, user="12345", mounts=mounts, env=variables, capture=True)

        versions = json.loads(run(["python3", "-c", _LIST], {}).stdout)
        calls = calls_that_apply(versions, [requirement_name(self.line)])
        for call in calls.values():
            variables: dict[str, str] = {str(key): value for key, value in call.env.items()}
            passed, message = call_verdict(run(call_command(call), variables))
            if not passed:
                return message.rpartition("\n")[2][:300]
        return "" if calls else "there is no call for it"


def trials(folder: Path, names: list[str]) -> Iterator[Trial]:
    for python, lines in yaml.safe_load(_PINS.read_text()).items():
        yield from (Trial(folder, python, line) for line in lines if not names or requirement_name(line) in names)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="PACKAGE", help="all by default")
    parser.add_argument("--only", choices=["envkiln", "uv"])
    arguments = parser.parse_args()
    (folder := Path("build/old-pins").resolve()).mkdir(parents=True, exist_ok=True)
    works = Counter[str]()
    for trial in trials(folder, arguments.names):
        for side, attempt in {"envkiln": trial.with_envkiln, "uv": trial.with_uv}.items():
            if arguments.only in (None, side):
                works[side] += not (failure := attempt())
                print(f"{trial.line:32}{side:9}{failure or 'works'}", flush=True)
                shutil.rmtree(folder / "oci", ignore_errors=True)
    print(json.dumps(works))


if __name__ == "__main__":
    main()
