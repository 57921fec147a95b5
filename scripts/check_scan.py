"""Compares what `envkiln scan` finds in locks with what osv-scanner finds offline, from the same zip of advisories.

osv-scanner doesn't support conda, so it is given the lock's Python distributions as a list of pinned requirements.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from packaging.utils import canonicalize_name

from envkiln import Project

Finding = tuple[str, str]
"""A pair of a project's name and an advisory's id."""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("advisories", type=Path, help="OSV's zip for PyPI")
    parser.add_argument("locks", type=Path, nargs="+")
    arguments = parser.parse_args()
    differences = 0
    for lock in arguments.locks:
        pins = pins_of(lock)
        ours, theirs = by_envkiln(lock, arguments.advisories), by_osv_scanner(pins, arguments.advisories)
        print(f"{lock}: {len(pins)} distributions; envkiln finds {len(ours)}, osv-scanner {len(theirs)}")
        for project, id in sorted(ours ^ theirs):
            print(f"  only {'envkiln' if (project, id) in ours else 'osv-scanner'}: {project} {id}")
        differences += len(ours ^ theirs)
    sys.exit(bool(differences))


def pins_of(path: Path) -> list[str]:
    """Return the lock's Python pins. The JSON is read directly, so that a package which `scan` overlooks is noticed."""
    lock = json.loads(path.read_bytes())
    sdists = [source["sdist"] for source in lock.get("sources", ()) if "sdist" in source]
    of_conda_cli = [
        pin for pin in lock.get("conda_cli", ()) if any("python" in line for line in pin.get("depends", ()))
    ]
    pins = [*lock.get("provided", ()), *lock.get("pypi", ()), *sdists, *of_conda_cli]
    return sorted({f"{pin['name']}=={pin['version']}" for pin in pins})


def by_envkiln(lock: Path, advisories: Path) -> set[Finding]:
    [cell] = Project().scan([lock], advisories=advisories).cells
    return {(advisory.project, advisory.id) for finding in cell.findings for advisory in finding.advisories}


def by_osv_scanner(pins: list[str], advisories: Path) -> set[Finding]:
    with tempfile.TemporaryDirectory() as folder:
        (database := Path(folder, "osv-scanner/PyPI/all.zip")).parent.mkdir(parents=True)
        database.symlink_to(advisories.resolve())
        Path(folder, "requirements.txt").write_text("\n".join(pins) + "\n")
        command = ["osv-scanner", "scan", "source", "--offline", "--format=json", "--lockfile=requirements.txt"]
        env = {**os.environ, "OSV_SCANNER_LOCAL_DB_CACHE_DIRECTORY": folder}
        done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
    if done.returncode not in (0, 1):
        sys.exit(done.stderr)
    return {
        (canonicalize_name(package["package"]["name"]), vulnerability["id"])
        for result in json.loads(done.stdout)["results"] or ()
        for package in result["packages"]
        for vulnerability in package.get("vulnerabilities", ())
    }


if __name__ == "__main__":
    main()
