"""Reads audit.yaml: a project's limits on layers, and its waivers, which accept findings until a date."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import date
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated

from envkiln.base.errors import InputError
from envkiln.image.oci import Image
from envkiln.judge.audit import inheritance, older_readings
from envkiln.judge.audit.nodes import FLEET_IDS
from envkiln.judge.audit.rules import rules
from envkiln.model.findings import Finding
from envkiln.spec.language.document import Text, read_document
from envkiln.spec.language.fields import Line, Section, checked_with, matching, one_of, validated
from envkiln.spec.needs import Needs, needs_beside, shipped_needs

_LAYER_IDS = ("large-layer", "too-many-layers")
FAILED_TEST = "failed-test"
_OF_CELLS = (*older_readings.IDS, *inheritance.IDS)
FINDING_IDS = sorted(
    {*_LAYER_IDS, FAILED_TEST, *_OF_CELLS, *FLEET_IDS, *(name for rule in rules() for name in rule.IDS)}
)


def _real_day(text: Text) -> Text:
    try:
        date.fromisoformat(text)
    except ValueError:
        raise InputError(f"{text} is not a valid date", hint="write it as year-month-day", origin=text.origin) from None
    return text


Id = Annotated[Text, one_of("finding", *FINDING_IDS)]
Day = Annotated[
    Text, matching(r"\d{4}-\d\d-\d\d", "a date", "write it as year-month-day: 2027-03-31"), checked_with(_real_day)
]
Count = Annotated[Text, matching(r"[1-9]\d{0,3}", "a number of layers", "write it in digits")]
Amount = Annotated[
    Text, matching(r"\d{1,6}(\.\d{1,9})?", "a number of gigabytes", "write it as 10 or 2.5, with no unit")
]
Reason = Annotated[Text, matching(r"\s*\S.*", "a reason", "say why the finding does no harm, or when it will be fixed")]

_DOCKER_DEPTH = 125
"""Docker's `maxLayerDepth`."""


class Waiver(Section):
    id: Id
    reason: Reason
    expires: Day
    """The last day on which the waiver applies. It is written as year-month-day, so the text sorts by date."""
    path: Line | None = None
    image: Line | None = None

    def covers(self, path: str, finding: Finding, image: str) -> bool:
        return self.id == finding.id and _matches(path, self.path or "*") and _matches(image, self.image or "*")


class _File(Section):
    waivers: tuple[Waiver, ...] = ()
    max_layers: Count | None = None
    max_layer_gb: Amount | None = None


@dataclass(frozen=True)
class AuditPolicy:
    waivers: tuple[Waiver, ...] = ()
    max_layers: int = 100
    max_layer_gb: float = 10
    needs: Needs = field(default_factory=shipped_needs)

    def layer_findings(self, image: Image) -> Iterator[Finding]:
        count, fix = len(image.layers), "merge steps, or flatten the base image"
        if count > _DOCKER_DEPTH:
            problem = f"there are {count} layers: Docker refuses an image with more than {_DOCKER_DEPTH}"
            yield Finding("too-many-layers", "error", "layers", problem, fix)
        elif count > self.max_layers:
            problem = (
                f"there are {count} layers, over the limit of {self.max_layers}: Docker stops at {_DOCKER_DEPTH}, "
                "and images that are built on this one add theirs"
            )
            yield Finding("too-many-layers", "warning", "layers", problem, fix)
        for number, layer in enumerate(image.layers, 1):
            if (size := layer.size / 1e9) > self.max_layer_gb:
                problem = (
                    f"layer {number} is {size:.3g} GB, over the limit of {self.max_layer_gb:g} GB: "
                    "a registry may refuse it, and a node pulls and unpacks it in one stream"
                )
                yield Finding(
                    "large-layer", "warning", layer.digest or layer.diff_id, problem, "split the step that makes it"
                )

    def applied(self, finding: Finding, image: str, today: date) -> Finding:
        """Return the finding with its waivers applied, which turn it into a note.

        A finding about several files is waived only if every file is.
        """
        latest_first = sorted(self.waivers, key=lambda waiver: waiver.expires, reverse=True)
        paths = (finding.path, *finding.others)
        matched = {
            path: next((waiver for waiver in latest_first if waiver.covers(path, finding, image)), None)
            for path in paths
        }
        if not (waivers := [waiver for waiver in matched.values() if waiver]):
            return finding
        if left := [path for path, waiver in matched.items() if not waiver]:
            return replace(finding, problem=f"{finding.problem}. No waiver covers {left[0]}")
        first = min(waivers, key=lambda waiver: waiver.expires)
        if first.expires < today.isoformat():
            return replace(finding, problem=f"{finding.problem}. Its waiver expired on {first.expires}")
        reason = " ".join(first.reason.split())
        return replace(finding, severity="note", problem=f"waived until {first.expires} ({reason}): {finding.problem}")


def policy_beside(matrix: Path) -> AuditPolicy:
    policy = read_policy(path) if (path := matrix.with_name("audit.yaml")).exists() else AuditPolicy()
    return replace(policy, needs=needs_beside(matrix))


def read_policy(path: Path) -> AuditPolicy:
    file = validated(_File, read_document(path))
    return AuditPolicy(
        file.waivers,
        int(file.max_layers or AuditPolicy.max_layers),
        float(file.max_layer_gb or AuditPolicy.max_layer_gb),
    )


def _matches(text: str, glob: str) -> bool:
    return text == glob or fnmatchcase(text, glob)
