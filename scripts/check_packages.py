"""Holds what envkiln says of widely used packages against a short real call of each, as a uid with no home.

Where the call works, nothing may block the package. Where it fails, `lock`, `audit` or `test` must have said so.
"""

import argparse
import json
import re
import shutil
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from envkiln import Project

_GROUPS = Path(__file__).with_suffix(".yaml")


def outcomes(name: str, group: dict[str, Any], folder: Path) -> Iterator[str]:
    keys = {"python": "3.12", "conda_cli": False, "pip": list(group["calls"]), **group.get("keys", {})}
    (matrix := folder / "matrix.yaml").write_text(json.dumps({"environments": {name: keys}}))
    project = Project(matrix, layout=folder / "oci")
    [built] = project.build(project.cells())
    findings = project.audit([name])[0][2].findings
    blocks = [f"{finding.path} {finding.problem}" for finding in findings if finding.severity == "error"]
    blocks += (f"{one.name} {one.message}" for one in project.test([built.cell]) if one.status == "failed")
    warnings = [*built.lock.notes, *(f"{one.path} {one.problem}" for one in findings if one.severity == "warning")]
    print(name, *(f"\n  blocks: {line[:500]}" for line in blocks), *(f"\n  says: {line[:300]}" for line in warnings))
    explained = set()
    for package, call in group["calls"].items():
        done = project.run(built.cell, ["timeout", "300", "python", "-c", call], user="12345", capture=True)
        naming = re.compile(rf"\b{package.replace('-', '[-_]')}\b", re.IGNORECASE)
        if not done.status:
            yield "works"
            continue
        explained |= set(filter(naming.search, blocks))
        yield (outcome := "fails, as was said" if any(map(naming.search, blocks + warnings)) else "FAILS UNANNOUNCED")
        print(f"  {package} {outcome}: {done.stderr.strip()[-400:]}")
    yield from ("BLOCKS IN VAIN" for line in blocks if line not in explained)
    shutil.rmtree(folder / "oci")


def main() -> None:
    groups = yaml.safe_load(_GROUPS.read_text())
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=f"of {', '.join(groups)}; all by default")
    (folder := Path("build/packages")).mkdir(parents=True, exist_ok=True)
    names = parser.parse_args().groups or groups
    counts = Counter(outcome for name in names for outcome in outcomes(name, groups[name], folder))
    print(json.dumps(counts))
    sys.exit(any(outcome.isupper() for outcome in counts))


if __name__ == "__main__":
    main()
