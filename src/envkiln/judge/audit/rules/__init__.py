"""Each file here is one rule, found by its name. It defines `IDS` and `findings(view)` at module level.

A rule sees the image alone: `view.tree` has its files. It knows no fleet and no waiver, so its findings are cached
until a rule changes. It yields `Finding(id, severity, path, problem, fix)`; the severity is error, warning or note.
"""

from collections.abc import Iterator, Sequence
from typing import Protocol

from envkiln.base.plugins import plugins
from envkiln.judge.audit.evidence.view import View
from envkiln.model.findings import Finding


class Rule(Protocol):
    IDS: tuple[str, ...]
    """Those of its findings. Waivers and scripts depend on them: add, never rename. docs/audit.md lists them all."""

    def findings(self, view: View) -> Iterator[Finding]: ...


def rules() -> Sequence[Rule]:
    return plugins(__name__)
