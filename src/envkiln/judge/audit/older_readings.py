"""Reports where a lock of an earlier edition ignores something that the cell's files ask for.

This needs the cell as well as the image, so it is not in rules/.
"""

from collections.abc import Iterator

from envkiln.lock.staleness.older_readings import misreadings
from envkiln.model.findings import Finding, Severity
from envkiln.model.lock import Lock
from envkiln.spec.cell import Cell

IDS = ("dropped-requirement", "unchecked-hash", "cuda-in-cpu-cell", "default-index")


def findings(cell: Cell, lock: Lock) -> Iterator[Finding]:
    """Yield a finding for each line of the cell's input files that the lock's older edition misread.

    An example is a requirement that the edition dropped. The finding is only a warning if it would take a new solve to
    confirm it.
    """
    for found in misreadings(cell, lock):
        problem = f"line {found.at.line}: {found.problem}, since the lock is of edition {lock.edition}"
        severity: Severity = "error" if found.is_certain else "warning"
        yield Finding(found.kind, severity, found.at.file.name, problem, "run `envkiln lock --upgrade`")
