"""Finds what will fail on the cluster by reading an image's files, with no GPU and with nothing in it run."""

from dataclasses import replace
from datetime import UTC, date, datetime
from typing import TYPE_CHECKING

from envkiln.audit.fatbin import Kernels
from envkiln.audit.findings import SEVERITIES, Audit, Finding
from envkiln.audit.nodes import against_fleet, essential_kernels
from envkiln.audit.policy import Policy, policy_beside
from envkiln.audit.store import examined, stored
from envkiln.audit.subject import Subject
from envkiln.cache.store import Cache
from envkiln.fleet.nodes import Fleet, fleet_beside
from envkiln.oci.image import Image
from envkiln.progress import Reporter

if TYPE_CHECKING:
    from envkiln.project import Project
    from envkiln.spec.cell import Cell

__all__ = ["Audit", "Finding", "Kernels", "audit_cell", "audit_image", "cached_audit", "essential_kernels"]


def audit_cell(project: "Project", cell: "Cell", image: Image | None = None) -> Audit:
    """A cell's image, by default the built one, with the fleet.yaml and audit.yaml beside its matrix."""
    fleet, policy, image = fleet_beside(project.matrix), policy_beside(project.matrix), image or project.image(cell)
    return audit_image(image, project.cache, project.reporter, fleet=fleet, policy=policy, name=cell.name)


def audit_image(
    image: Image | Subject,
    cache: Cache,
    reporter: Reporter | None = None,
    *,
    fleet: Fleet | None = None,
    policy: Policy | None = None,
    name: str = "",
    today: date | None = None,
) -> Audit:
    """Reads the layers that it has not read before. `name` is what waivers and the fleet know the image by."""
    subject, policy = Subject.of(image), policy or Policy()
    audit = examined(subject, cache, reporter or Reporter())
    findings = [
        *audit.findings,
        *policy.layer_findings(subject),
        *(against_fleet(subject, audit, fleet, name) if fleet else ()),
    ]
    findings = [policy.applied(each, name, today or datetime.now(UTC).date()) for each in findings]
    findings.sort(key=lambda each: (SEVERITIES.index(each.severity), each.id, each.path))
    return replace(audit, findings=tuple(findings))


def cached_audit(image: Image, cache: Cache) -> Audit | None:
    """What an earlier audit found in the image itself, before any fleet or waiver. It opens no layer."""
    return stored(Subject.of(image), cache)
