"""The checks that an image must pass before it leaves this machine."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from envkiln.base.errors import EnvkilnError
from envkiln.image.oci import Image
from envkiln.judge.audit.choose import ImageChooser
from envkiln.judge.scan.scanner import require_policy_met
from envkiln.judge.scan.subjects import SubjectReader
from envkiln.spec.cell import Cell


@dataclass(frozen=True)
class Gate:
    chooser: ImageChooser
    subjects: SubjectReader
    advisories: Path | None = None
    allow_audit_errors: bool = False

    def __call__(self, images: Mapping[Cell, Image]) -> None:
        found = {
            cell: errors for cell, image in images.items() if (errors := self.chooser.audit_of(cell, image).errors)
        }
        causes = [
            f"the audit of {cell.name} for {cell.platform} has errors: {', '.join(sorted({one.id for one in errors}))}"
            for cell, errors in found.items()
        ]
        if causes and not self.allow_audit_errors:
            hint = (
                f"`envkiln audit {next(iter(found)).name}` explains; mend or waive them, or give --allow-audit-errors"
            )
            raise EnvkilnError("; ".join(causes), hint=hint)
        for cause in causes:
            self.chooser.reporter.warn(cause)
        require_policy_met(self.subjects, self.advisories, images)
