"""What `envkiln ci` does: it checks the locks, builds and tests each cell, and publishes them if all have passed."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Literal

from envkiln.base.errors import EnvkilnError, InputError
from envkiln.build.assemble import BuiltImage
from envkiln.build.status import BuiltImages
from envkiln.image.oci import Image
from envkiln.judge.testing.kept import KeptResults
from envkiln.judge.testing.runner import CheckResult
from envkiln.ship.ci.passes import CellsByName, by_name, changed_since, pass_key, published_passes
from envkiln.ship.publish.names import RegistryPrefix, parse_registry_prefix, release_tag
from envkiln.ship.publish.publisher import Published
from envkiln.ship.publish.push import with_all_platforms
from envkiln.ship.publish.recording import NotTheTestedImage
from envkiln.spec.cell import Cell
from envkiln.tools import registry_client

CellState = Literal["passed", "passed before", "unchanged", "failed"]


@dataclass(frozen=True)
class CellOutcome:
    cell: Cell
    state: CellState
    digest: str | None = None
    checks: Sequence[CheckResult] = ()
    error: str | None = None
    """Why it could not be built or tested, or may not leave."""

    def as_json(self) -> dict[str, Any]:
        named = {"cell": self.cell.name, "platform": self.cell.platform.name, "state": self.state}
        return named | {"digest": self.digest, "checks": [one._asdict() for one in self.checks], "error": self.error}


@dataclass(frozen=True)
class PipelineOutcome:
    cells: Sequence[CellOutcome]
    published: Sequence[Published] = field(default_factory=list)

    @property
    def failed(self) -> list[str]:
        return list(dict.fromkeys(one.cell.name for one in self.cells if one.state == "failed"))


@dataclass(frozen=True)
class Pipeline:
    matrix: Path
    all_cells: Sequence[Cell]
    images: BuiltImages
    results: KeptResults
    build: Callable[..., list[BuiltImage]]
    test: Callable[..., list[CheckResult]]
    gate: Callable[[Mapping[Cell, Image]], None]
    publish: Callable[..., list[Published]]

    def run(
        self,
        cells: Sequence[Cell],
        to: Sequence[str],
        *,
        since: str | None = None,
        profiles: Sequence[str] = (),
        cache_from: Sequence[str] = (),
        tested: Callable[[Sequence[CellOutcome]], object] = lambda _: None,
        **publishing: Any,
    ) -> PipelineOutcome:
        """`tested` gets the cells' outcomes before the publish, which may yet fail. The rest is as for `publish`."""
        # A typing error is better found now than after an hour of building.
        prefixes = list(map(parse_registry_prefix, to))
        registries = list(map(str, [*prefixes, *map(parse_registry_prefix, cache_from)]))
        names = with_all_platforms(self.all_cells, cells) if to else by_name(cells)
        if (version := publishing.get("version")) is not None:
            release_tag(max(names, key=len, default=""), version)
        elif publishing.get("no_moving_tag"):
            raise InputError("--no-moving-tag would leave the images with no tag at all", hint="give --version too")
        self._require_current_locks(cells)

        due = by_name(cells if since is None else changed_since(since, cells, self.matrix, self.images))
        keys = self._keys(due, profiles) if to else {}
        earlier = self._passed_before(keys, prefixes, insecure := publishing.get("insecure", False))
        build = partial(self.build, frozen=True, cache_from=registries, insecure=insecure)

        def outcome_of(cell: Cell) -> CellOutcome:
            if cell.name not in due:
                return CellOutcome(cell, "unchanged")
            if digest := earlier.get((cell.name, cell.platform.name)):
                return CellOutcome(cell, "passed before", digest)
            return self._tried(cell, profiles, build)

        def finished(outcomes: Sequence[CellOutcome]) -> PipelineOutcome:
            tested(outcomes)
            if PipelineOutcome(outcomes).failed or not (to and due):
                return PipelineOutcome(outcomes)
            chosen = [cell for cell in cells if cell.name in due]
            return PipelineOutcome(outcomes, self.publish(chosen, to, passed=keys, cache_from=cache_from, **publishing))

        try:
            return finished(list(map(outcome_of, cells)))
        except NotTheTestedImage as error:
            self.images.reporter.warn(f"{error.cause}, so the tests run again")
            earlier.clear()
            return finished(list(map(outcome_of, cells)))

    def _require_current_locks(self, cells: Sequence[Cell]) -> None:
        locks = self.images.locks
        lines = [
            f"{cell.name} for {cell.platform}: {'; '.join(locks.why_stale(cell)) if state == 'stale' else 'no lock'}"
            for cell in cells
            if (state := locks.state(cell)) != "current"
        ]
        if lines:
            cause = "\n  ".join(["these locks are missing or stale:", *lines])
            raise EnvkilnError(cause, hint="run `envkiln lock`, and commit the result")

    def _keys(self, cells: CellsByName, profiles: Sequence[str]) -> dict[str, str]:
        """A cell with a network step has none, since its next build may give another image."""
        return {
            name: pass_key(platforms, self.matrix, self.images.locks, profiles)
            for name, platforms in cells.items()
            if all(cell.is_reproducible for cell in platforms)
        }

    def _passed_before(
        self, keys: Mapping[str, str], prefixes: Sequence[RegistryPrefix], insecure: bool
    ) -> dict[tuple[str, str], str]:
        """Return their digests by cell and platform. A failure that this host has seen outweighs the registry."""
        cache, digests = self.images.cache, {}
        with cache.in_use():
            for name, images in published_passes(keys, prefixes, registry_client(cache, insecure=insecure)).items():
                if any(result.has_failed for image in images for result in self.results.of(image)):
                    continue
                for image in images:
                    # The gate and the release manifest then know it as tested.
                    known = CheckResult(name, image.platform, "ci", "passed before it was published", "passed", "", 0)
                    self.results.add(image, [known], groups=())
                    digests[name, image.platform] = image.digest
        return digests

    def _tried(self, cell: Cell, profiles: Sequence[str], build: Callable[..., list[BuiltImage]]) -> CellOutcome:
        """The gate judges here too, so that a pull request fails where the publish after its merge would."""
        digest, checks = None, list[CheckResult]()
        try:
            # Unlike the layout's image, this one can ask the registry for the scans of its borrowed layers.
            digest = (image := build([cell])[0].image).digest
            checks = self.test([cell], profiles=profiles)
            if any(check.status == "failed" for check in checks):
                return CellOutcome(cell, "failed", digest, checks)
            self.gate({cell: image})
        except EnvkilnError as error:
            return CellOutcome(cell, "failed", digest, checks, str(error))
        return CellOutcome(cell, "passed", digest, checks)
