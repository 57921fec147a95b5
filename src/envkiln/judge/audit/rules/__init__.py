"""Each file here is one audit rule, which is discovered automatically.

It defines `IDS` and `findings(view)` at module level. A rule sees only the image, whose files are in `view.tree`. It
knows nothing about the fleet or waivers, so its findings are cached until a rule changes. It yields `Finding(id,
severity, path, problem, fix)`, where the severity is error, warning or note.
"""

from collections.abc import Iterator, Sequence
from typing import Protocol

from envkiln.base.plugins import plugins
from envkiln.judge.audit.evidence.view import View
from envkiln.model.findings import Finding


class Rule(Protocol):
    IDS: tuple[str, ...]
    """The ids of the rule's findings.

    Waivers and scripts depend on them, so never rename one. docs/reference/findings.md lists them all.
    """

    def findings(self, view: View) -> Iterator[Finding]: ...


def rules() -> Sequence[Rule]:
    return plugins(__name__)
