"""Audits an image: collects its own findings and those against the fleet, and then applies the waivers."""

from collections.abc import Iterable
from dataclasses import replace
from datetime import UTC, date, datetime

from envkiln.base.progress import Reporter
from envkiln.image.labels import uses_of
from envkiln.image.oci import Image
from envkiln.judge.audit.nodes import against_fleet
from envkiln.judge.audit.policy import AuditPolicy
from envkiln.judge.audit.result import Audit
from envkiln.judge.audit.store import examined
from envkiln.model.findings import SEVERITIES, Finding
from envkiln.spec.fleet import Fleet
from envkiln.store.cache import Cache


def audit_image(
    image: Image,
    cache: Cache,
    reporter: Reporter | None = None,
    *,
    fleet: Fleet | None = None,
    policy: AuditPolicy | None = None,
    name: str = "",
    today: date | None = None,
    of_the_cell: Iterable[Finding] = (),
) -> Audit:
    """Audit an image and return its findings, reading only the layers whose scan is not cached yet.

    `name` is the image's name in waivers and in the fleet's `except` lists. `of_the_cell` has findings that the caller
    derived from the cell and its lock, which are added to the result.
    """
    policy = policy or AuditPolicy()
    audit = examined(image, cache, reporter or Reporter(), policy.needs)
    askers = _required_uses(image, fleet, name)
    findings = [
        *(_as_error_if_required(finding, askers) for finding in audit.findings),
        *policy.layer_findings(image),
        *of_the_cell,
        *(against_fleet(image, audit, fleet, name) if fleet else ()),
    ]
    findings = [policy.applied(finding, name, today or datetime.now(UTC).date()) for finding in findings]
    findings.sort(key=lambda finding: (SEVERITIES.index(finding.severity), finding.id, finding.path))
    return replace(audit, findings=tuple(findings))


def _required_uses(image: Image, fleet: Fleet | None, name: str) -> dict[str, str]:
    """Map each thing that the image must support, such as "any-uid", to who requires it.

    These come from the `uses` key of the cell, and of the node types that have the image's architecture.
    """
    nodes = [node for node in fleet.nodes if not (name and node.excuses(name))] if fleet else []
    nodes = [node for node in nodes if node.platform.architecture == image.architecture]
    asked = {use: f"the node type {node.name}" for node in nodes for use in node.uses}
    return asked | dict.fromkeys(uses_of(image), "the cell")


def _as_error_if_required(finding: Finding, askers: dict[str, str]) -> Finding:
    if finding.use not in askers:
        return finding
    problem = f"{finding.problem}; {askers[finding.use]} asks for `{finding.use}`"
    return replace(finding, severity="error", problem=problem)
