"""A finding: a problem with an image, or something about it that is worth knowing."""

from dataclasses import dataclass
from typing import Literal

Severity = Literal["error", "warning", "note"]
SEVERITIES: tuple[Severity, ...] = ("error", "warning", "note")


@dataclass(frozen=True)
class Finding:
    id: str
    severity: Severity
    path: str
    """The place of the finding: a file in the image, `ENV NAME`, `layers`, or a layer's digest."""
    problem: str
    """A description of the problem and of its consequence."""
    fix: str
    others: tuple[str, ...] = ()
    """Other files that have the same problem."""
    use: str = ""
    """The one use of the image that the problem affects, such as rdma, or empty if it affects all uses.

    The finding is an error if the cell or the fleet requests that use.
    """

    @property
    def message(self) -> str:
        return f"{self.problem}. Fix: {self.fix}."

    def as_json(self) -> dict[str, str]:
        return {"id": self.id, "severity": self.severity, "path": self.path, "message": self.message}
