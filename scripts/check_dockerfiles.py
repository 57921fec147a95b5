"""Imports public Dockerfiles offline, and reports the share of their RUN lines that became locked inputs."""

import argparse
import json
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

import yaml

_LIST = Path(__file__).with_suffix(".yaml")


def imported(dockerfile: Path, build_args: list[str]) -> subprocess.CompletedProcess[str]:
    """Run `envkiln import` in a new project that contains only `dockerfile`."""
    with TemporaryDirectory() as temporary:
        (project := Path(temporary, "project")).mkdir()
        shutil.copy(dockerfile, project / "Dockerfile")
        command = [sys.executable, "-m", "envkiln", "import", "Dockerfile", "--offline", "--json"]
        flags = [f"--build-arg={argument}" for argument in build_args]
        return subprocess.run([*command, *flags], cwd=project, capture_output=True, text=True, check=False)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help=f"contains OWNER--REPO/Dockerfile for each entry of {_LIST.name}")
    folder, listed = parser.parse_args().folder, yaml.safe_load(_LIST.read_text())
    files = {repository: folder / repository.replace("/", "--") / "Dockerfile" for repository in listed}
    if missing := [str(path) for path in files.values() if not path.is_file()]:
        parser.error(f"these are missing: {', '.join(missing)}")
    counts = Counter[str]()
    for repository, path in files.items():
        done = imported(path, listed[repository].get("build_args", []))
        if done.returncode:
            result = " ".join((done.stderr or done.stdout).split())[-300:]
        else:
            lines = json.loads(done.stdout)["run_lines"]
            counts.update(passed=1, locked=lines["locked"], total=lines["total"])
            result = f"{lines['locked']} of {lines['total']} RUN lines"
        print(f"{repository:36}exit {done.returncode}  {result}", flush=True)
    print(f"{counts['passed']} of {len(files)} files were imported")
    if counts["total"]:
        share = counts["locked"] / counts["total"]
        print(f"{counts['locked']} of their {counts['total']} RUN lines became locked inputs: {share:.0%}")
    return int(counts["passed"] < len(files))


if __name__ == "__main__":
    sys.exit(main())
