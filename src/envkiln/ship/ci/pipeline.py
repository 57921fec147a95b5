"""What `envkiln ci` does: it checks the locks, builds and tests each cell, and publishes them if all have passed."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any, Literal

from envkiln.base.errors import EnvkilnError, InputError
from envkiln.build.assemble import BuiltImage
from envkiln.build.status import BuiltImages
from envkiln.image.oci import Image
from envkiln.judge.testing.kept import KeptResults
from envkiln.judge.testing.runner import CheckResult
from envkiln.judge.testing.suite import profile
from envkiln.ship.ci.passes import CellsByName, by_name, changed_since, key_with_gaps, pass_key, published_passes
from envkiln.ship.lazy.choice import index_version
from envkiln.ship.publish.names import RegistryPrefix, parse_registry_prefix, release_tag
from envkiln.ship.publish.publisher import Published
from envkiln.ship.publish.push import with_all_platforms
from envkiln.ship.publish.recording import NotTheTestedImage
from envkiln.spec.cell import Cell
from envkiln.tools import registry_client

CellState = Literal["passed", "passed before", "unchanged", "failed"]
_GAP = "they could not run when the image was published, and can't on this host; `envkiln test` lists them"


@dataclass(frozen=True)
class CellOutcome:
    cell: Cell
    state: CellState
    digest: str | None = None
    checks: Sequence[CheckResult] = ()
    error: str | None = None
    """The reason why the cell could not be built or tested, or was refused by the gate."""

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
        no_gate: bool = False,
        tested: Callable[[Sequence[CellOutcome]], object] = lambda _: None,
        **publishing: Any,
    ) -> PipelineOutcome:
        """Build and test the cells, and publish them to `to` if all pass.

        `tested` is called with the outcomes before the publish, which may still fail. Other options are as for
        `publish`.
        """
        # Check the arguments first, so that a typo doesn't fail after an hour of building.
        prefixes = list(map(parse_registry_prefix, to))
        registries = list(map(str, [*prefixes, *map(parse_registry_prefix, cache_from)]))
        names = with_all_platforms(self.all_cells, cells) if to else by_name(cells)
        if (version := publishing.get("version")) is not None:
            release_tag(max(names, key=len, default=""), version)
        elif publishing.get("no_moving_tag"):
            raise InputError("--no-moving-tag would leave the images with no tag at all", hint="give --version too")
        for cell, name in product(cells, profiles):
            profile(name, self.matrix, cell.axes, cell.edition)
        self._require_current_locks(cells)
        for cell in cells if to else ():
            index_version(cell, self.images.locks.current(cell), publishing.get("lazy"))

        due = by_name(cells if since is None else changed_since(since, cells, self.matrix, self.images, profiles))
        keys = self._keys(due, profiles) if to else {}
        earlier = self._passed_before(cells, keys, prefixes, insecure := publishing.get("insecure", False))
        rehearse = partial(self.publish, to=to, cache_from=cache_from, **publishing | {"dry_run": True, "key": None})
        for platforms in due.values():
            if earlier.keys() >= set(platforms) and self._differs_here(platforms, earlier, rehearse):
                earlier = {cell: outcome for cell, outcome in earlier.items() if cell not in platforms}
        build = partial(self.build, frozen=True, cache_from=registries, insecure=insecure)

        def outcome_of(cell: Cell) -> CellOutcome:
            if cell.name not in due:
                return CellOutcome(cell, "unchanged")
            return earlier.get(cell) or self._build_and_test(cell, profiles, build, no_gate)

        def finished(outcomes: Sequence[CellOutcome]) -> PipelineOutcome:
            tested(outcomes)
            if PipelineOutcome(outcomes).failed or not (to and due):
                return PipelineOutcome(outcomes)
            chosen = [cell for cell in cells if cell.name in due]
            passed = self._keys_to_record(keys, outcomes)
            published = self.publish(chosen, to, passed=passed, cache_from=cache_from, **publishing)
            return PipelineOutcome(outcomes, published)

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
        """Return each cell's `pass_key`, the hash of all that affects its test results.

        Leave out cells with a step that uses the network, since their next build may differ.
        """
        return {
            name: pass_key(platforms, self.matrix, self.images.locks, profiles)
            for name, platforms in cells.items()
            if all(cell.is_reproducible for cell in platforms)
        }

    def _keys_to_record(self, keys: Mapping[str, str], outcomes: Sequence[CellOutcome]) -> dict[str, str]:
        """Return the hash of test inputs (`pass_key`) to publish with each cell, so later runs can skip its tests.

        A cell for which no check could run gets none.
        """
        gaps, untested = set(), set()
        for one in outcomes:
            is_made = [check.status != "not checked" for check in one.checks]
            if not all(is_made):
                gaps.add(one.cell.name)
            if one.state == "passed" and not any(is_made):
                untested.add(one.cell.name)
        return {
            name: key_with_gaps(key, self.images.cache) if name in gaps else key
            for name, key in keys.items()
            if name not in untested
        }

    def _passed_before(
        self, cells: Sequence[Cell], keys: Mapping[str, str], prefixes: Sequence[RegistryPrefix], insecure: bool
    ) -> dict[Cell, CellOutcome]:
        """Return outcomes for the cells whose published image already passed the same tests with the same inputs.

        Leave out a cell whose tests have failed on this host.
        """
        cache, found = self.images.cache, {}
        with cache.in_use():
            registry = registry_client(cache, insecure=insecure)
            for name, (images, has_gaps) in published_passes(keys, prefixes, registry, cache).items():
                if any(result.has_failed for image in images for result in self.results.of(image)):
                    continue
                for image in images:
                    # Store a local result, so that the gate and the release manifest treat the image as tested.
                    known = CheckResult(name, image.platform, "ci", "passed before it was published", "passed", "", 0)
                    self.results.add(image, [known], groups=())
                    gap = CheckResult(name, image.platform, "ci", "some checks", "not checked", _GAP, 0)
                    found[name, image.platform] = image.digest, [gap] if has_gaps else []
        return {
            cell: CellOutcome(cell, "passed before", *facts)
            for cell in cells
            if (facts := found.get((cell.name, cell.platform.name)))
        }

    def _differs_here(
        self, platforms: Sequence[Cell], earlier: Mapping[Cell, CellOutcome], rehearse: Callable[..., list[Published]]
    ) -> bool:
        """Return whether this host would publish other digests for a cell than those that passed their tests earlier.

        A run step or a compiler can give different bytes on each host, and a publish prefers this host's own layers.
        `rehearse` does a dry run of the publish.
        """
        lineage = (one for cell in platforms for one in cell.lineage)
        if not any(one.spec.run or self.images.locks.current(one).sources for one in lineage):
            return False
        try:
            here = {one.image.digest for one in rehearse(platforms)[0].upload.publication.platforms}
        except EnvkilnError:
            # Report a difference, so that the cell is built and the error becomes that cell's outcome.
            return True
        return here != {earlier[cell].digest for cell in platforms}

    def _build_and_test(
        self, cell: Cell, profiles: Sequence[str], build: Callable[..., list[BuiltImage]], no_gate: bool
    ) -> CellOutcome:
        """Build, test and gate one cell. The gate runs here so that a pull request fails if its publish would."""
        digest, checks = None, list[CheckResult]()
        try:
            # Use the build's image, not the layout's: only it can fetch the scans of borrowed layers from the registry.
            digest = (image := build([cell])[0].image).digest
            checks = self.test([cell], profiles=profiles)
            if any(check.status == "failed" for check in checks):
                return CellOutcome(cell, "failed", digest, checks)
            if not no_gate:
                self.gate({cell: image})
        except EnvkilnError as error:
            return CellOutcome(cell, "failed", digest, checks, str(error))
        return CellOutcome(cell, "passed", digest, checks)
