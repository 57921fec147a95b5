"""Reports where an earlier edition's lock breaks what the cell's files say. It needs the cell, so it is no rule."""

from collections.abc import Iterator

from envkiln.lock.staleness.older_readings import misreadings
from envkiln.model.findings import Finding, Severity
from envkiln.model.lock import Lock
from envkiln.spec.cell import Cell

IDS = ("dropped-requirement", "unchecked-hash", "cuda-in-cpu-cell", "default-index")


def findings(cell: Cell, lock: Lock) -> Iterator[Finding]:
    """A fault that only a new solve could confirm is a warning."""
    for found in misreadings(cell, lock):
        problem = f"line {found.at.line}: {found.problem}, since the lock is of edition {lock.edition}"
        severity: Severity = "error" if found.is_certain else "warning"
        yield Finding(found.kind, severity, found.at.file.name, problem, "run `envkiln lock --upgrade`")
