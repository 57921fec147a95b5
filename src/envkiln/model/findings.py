"""Something that is wrong with an image, or worth knowing."""

from dataclasses import dataclass
from typing import Literal

Severity = Literal["error", "warning", "note"]
SEVERITIES: tuple[Severity, ...] = ("error", "warning", "note")


@dataclass(frozen=True)
class Finding:
    id: str
    severity: Severity
    path: str
    """A file in the image; or `ENV NAME`, `layers` or a layer's digest."""
    problem: str
    """What is so, and what will happen."""
    fix: str
    others: tuple[str, ...] = ()
    """More files with the same cause."""
    use: str = ""
    """If it fails only in one use of the image. It is an error where the cell or the fleet asks for that."""

    @property
    def message(self) -> str:
        return f"{self.problem}. Fix: {self.fix}."

    def as_json(self) -> dict[str, str]:
        return {"id": self.id, "severity": self.severity, "path": self.path, "message": self.message}
