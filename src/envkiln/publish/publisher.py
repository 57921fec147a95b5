"""Publishes cells in three rounds: check, push by digest, tag.

A round ends in every registry before the next begins. So a publish that fails or is killed leaves each
tag on a whole image, and the next one has only the rest to do.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

from envkiln.audit import audit_cell
from envkiln.errors import EnvkilnError
from envkiln.progress import Reporter
from envkiln.project import Project
from envkiln.publish.cosign import signer_for
from envkiln.publish.crane import Crane, Refused
from envkiln.publish.destination import moving_tag, parse_destination, release_tag
from envkiln.publish.push import with_all_platforms
from envkiln.publish.recall import recalled, remember
from envkiln.publish.release import (
    DEFAULT_RELEASE,
    Release,
    ReleasedImage,
    ReleasedLayer,
    release_so_far,
    update_release,
)
from envkiln.publish.shipment import Described, Shipment, described
from envkiln.spec.cell import Cell
from envkiln.tools import tool

T = TypeVar("T")


@dataclass(frozen=True)
class Delivery:
    """One cell's way to one registry."""

    shipment: Shipment
    repository: str
    release_tag: str | None

    @property
    def reference(self) -> str:
        return f"{self.repository}@{self.shipment.digest}"

    @property
    def tags(self) -> list[str]:
        """In the order in which they are set."""
        return [*filter(None, [self.release_tag]), moving_tag(self.shipment.name)]


@dataclass(frozen=True)
class Published:
    delivery: Delivery
    sent: dict[str, int]
    """The sizes of the blobs that travelled, or in a dry run would."""

    def as_json(self) -> dict[str, Any]:
        delivery, shipment = self.delivery, self.delivery.shipment
        return {
            "cell": shipment.name,
            "digest": shipment.digest,
            "reference": delivery.reference,
            "tags": [f"{delivery.repository}:{tag}" for tag in delivery.tags],
            "platforms": {each.image.platform: each.image.digest for each in shipment.platforms},
            "sent": [{"digest": digest, "size": size} for digest, size in sorted(self.sent.items())],
        }


def publish(
    project: Project,
    cells: Sequence[Cell],
    to: Sequence[str],
    *,
    version: str | None = None,
    force: bool = False,
    dry_run: bool = False,
    key: str | None = None,
    insecure: bool = False,
    allow_audit_errors: bool = False,
    release: Path = DEFAULT_RELEASE,
) -> list[Published]:
    """Push built cells to each REGISTRY/PREFIX of `to`, sign them with `key`, and add them to the release manifest."""
    destinations = list(dict.fromkeys(map(parse_destination, to)))
    by_name = with_all_platforms(project, cells)
    release_tags = {name: None if version is None else release_tag(name, version) for name in by_name}
    earlier = release_so_far(release)
    with project.cache.in_use(), ExitStack() as stack:
        signer = stack.enter_context(signer_for(key, project.cache, insecure)) if key is not None else None
        crane = Crane(tool("crane", project.cache), project.cache, insecure)

        def describe(cell: Cell) -> Described:
            return recalled(project, cell, crane, destinations) or described(project, cell)

        shipments = [Shipment(name, list(map(describe, same))) for name, same in by_name.items()]
        _audit(project, images := [each for shipment in shipments for each in shipment.platforms], allow_audit_errors)
        lanes = [
            [Delivery(each, destination.repository(each.name), release_tags[each.name]) for each in shipments]
            for destination in destinations
        ]
        courier = _Courier(crane, project.reporter, force)
        if dry_run:
            return [each for lane in lanes for each in courier.rehearse(lane)]
        _in_round(lanes, courier.check_early)
        results = _in_round(lanes, courier.push)
        _in_round(lanes, courier.check)
        if signer:
            for delivery in chain(*lanes):
                with project.reporter.task(f"sign {delivery.shipment.name} in {delivery.repository}"):
                    signer.sign(delivery.shipment, delivery.repository)
        _in_round(lanes, courier.tag)
        for each in images:
            remember(project, each)
    entries = [_entry(each, results, earlier) for each in images]
    update_release(release, Release(version=version, images=tuple(entries)))
    return results


@dataclass(frozen=True)
class _Courier:
    crane: Crane
    reporter: Reporter
    force: bool

    def check(self, delivery: Delivery) -> None:
        if not delivery.release_tag or self.force:
            return
        found = self.crane.digest(tag := f"{delivery.repository}:{delivery.release_tag}")
        if found not in (None, delivery.shipment.digest):
            hint = "give another --version; --force replaces the release for everyone who pulls it"
            raise EnvkilnError(f"{tag} is already released as {found}, not {delivery.shipment.digest}", hint=hint)

    def check_early(self, delivery: Delivery) -> None:
        """Spares a long upload. A refusal may only mean that the repository is new; the push will tell."""
        with suppress(Refused):
            self.check(delivery)

    def push(self, delivery: Delivery) -> Published:
        shipment, sizes = delivery.shipment, delivery.shipment.blob_sizes
        with self.reporter.task(f"push {shipment.name} to {delivery.repository}", sum(sizes.values())) as advance:
            sent = [blob for each in shipment.parcels for blob in self.crane.push(each, delivery.repository, advance)]
        return Published(delivery, {digest: sizes[digest] for digest in sent})

    def tag(self, delivery: Delivery) -> None:
        for tag in delivery.tags:
            # Registries with immutable tags refuse even to set one to what it is.
            if self.crane.digest(f"{delivery.repository}:{tag}") != delivery.shipment.digest:
                self.crane.tag(delivery.repository, delivery.shipment.digest, tag)

    def rehearse(self, lane: Sequence[Delivery]) -> list[Published]:
        asked: set[tuple[str, str]] = set()
        results = []
        for delivery in lane:
            self.check(delivery)
            sizes = delivery.shipment.blob_sizes
            new = [digest for digest in sizes if (delivery.repository, digest) not in asked]
            asked.update((delivery.repository, digest) for digest in new)
            missing = self.crane.missing(delivery.repository, new)
            results.append(Published(delivery, {digest: sizes[digest] for digest in missing}))
        return results


def _in_round(lanes: Sequence[Sequence[Delivery]], step: Callable[[Delivery], T]) -> list[T]:
    """Registries at once. Within one, cell after cell, so that a shared layer travels once."""
    with ThreadPoolExecutor(len(lanes)) as pool:
        return [result for results in pool.map(lambda lane: list(map(step, lane)), lanes) for result in results]


def _audit(project: Project, images: Sequence[Described], allow_errors: bool) -> None:
    found = {each.cell: errors for each in images if (errors := audit_cell(project, each.cell, each.image).errors)}
    causes = [
        f"the audit of {cell.name} for {cell.platform} has errors: {', '.join(sorted({each.id for each in errors}))}"
        for cell, errors in found.items()
    ]
    if causes and not allow_errors:
        hint = f"`envkiln audit {next(iter(found)).name}` explains; mend or waive them, or give --allow-audit-errors"
        raise EnvkilnError("; ".join(causes), hint=hint)
    for cause in causes:
        project.reporter.warn(cause)


def _entry(each: Described, results: Sequence[Published], earlier: Release) -> ReleasedImage:
    deliveries = [result.delivery for result in results if result.delivery.shipment.name == each.cell.name]
    references = [delivery.reference for delivery in deliveries]
    tags = [f"{delivery.repository}:{tag}" for delivery in deliveries for tag in delivery.tags]
    old = earlier.image(each.cell.name, each.image.platform)
    if old and old.references and old.references[0].endswith(deliveries[0].shipment.digest):
        references, tags = [*references, *old.references], [*tags, *old.tags]
    return ReleasedImage(
        cell=each.cell.name,
        platform=each.image.platform,
        cuda=each.cell.cuda,
        digest=each.image.digest,
        references=tuple(dict.fromkeys(references)),
        tags=tuple(dict.fromkeys(tags)),
        inputs=each.inputs,
        layers=tuple(ReleasedLayer(digest=layer.digest, size=layer.size) for layer in each.image.layers),
        lock=each.lock,
    )
