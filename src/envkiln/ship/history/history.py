"""Implements the subcommands of `release`."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from pathlib import Path
from typing import TYPE_CHECKING

from envkiln.base.errors import InputError, shown, suggest
from envkiln.base.globs import names_cell
from envkiln.base.once import one_call
from envkiln.base.progress import Reporter
from envkiln.lock.locks import Locks, open_matrix
from envkiln.model.release import DEFAULT_RELEASE, Release, read_release, update_release
from envkiln.ship.history.documents import entries_of
from envkiln.ship.history.past_release import PastRelease
from envkiln.ship.history.removal import Remover
from envkiln.ship.history.retention import Limits, ReleaseRetention, retentions
from envkiln.ship.history.rollback import TagMove, plan_rollback
from envkiln.ship.history.survey import Survey, Surveyor
from envkiln.ship.history.uses import uses_of_images
from envkiln.ship.publish.names import RegistryPrefix, moving_tag, parse_registry_prefix
from envkiln.spec.cell import Cell
from envkiln.store.cache import Cache
from envkiln.tools import registry_client

if TYPE_CHECKING:
    from envkiln.ship.history.search import SearchResult


class History:
    """The published releases of a project. Each call rereads the registries, the matrix and the release manifests."""

    def __init__(
        self,
        matrix: Path,
        cache: Cache,
        reporter: Reporter,
        registries: Sequence[str],
        manifests: Sequence[Path],
        insecure: bool,
    ) -> None:
        self._matrix, self._cache, self._reporter = matrix, cache, reporter
        self._named = list(dict.fromkeys(map(parse_registry_prefix, registries)))
        self._paths = manifests
        self._registry = registry_client(cache, insecure=insecure)

    def releases(self, cells: Sequence[str] = ()) -> list[PastRelease]:
        """Return the releases of the given cells, or of all, grouped by repository and cell with the newest first."""
        with one_call(), self._cache.in_use():
            survey = self._survey()
        return survey.chosen(cells) if cells else survey.releases

    def manifest(self, version: str | None = None) -> Release:
        """Return the release manifest of `version`, or by default of the images that are current."""
        with one_call(), self._cache.in_use():
            survey = self._survey()
            tagged = [one for one in (survey.chosen(()) if survey.project_cells else survey.releases) if one.tags]
            if version is None:
                return self._manifest_of(_present(tagged))
            tagged = [release for release in tagged if release.has_release_tag]
            if not (releases := [release for release in tagged if release.version == version]):
                raise InputError(f"there is no release '{version}'", hint=suggest(version, {r.name for r in tagged}))
            return self._manifest_of(releases)

    def find(self, wanted: str, advisories: str | Path | None = None) -> "SearchResult":
        """Return the published images that contain a package, or that an advisory affects."""
        from envkiln.judge.scan.data.feeds import open_advisories
        from envkiln.ship.history.queries import AdvisoryQuery, PackageQuery, is_advisory_id
        from envkiln.ship.history.search import search

        with one_call(), self._cache.in_use():
            query: PackageQuery | AdvisoryQuery
            if is_advisory_id(wanted):
                opened = open_advisories(Path(advisories) if advisories else None, self._cache, self._reporter)
                query = AdvisoryQuery(wanted.strip(), opened, self._reporter)
            else:
                query = PackageQuery.parse(wanted)
            survey = self._surveyor().survey(self._places(), are_prefixes=not self._named)
            result = search(query, survey.releases, self._registry, self._reporter)
        return replace(result, unchecked=[*survey.unread, *result.unchecked])

    def rollback(self, cells: Sequence[str] = (), *, to: str | None = None, dry_run: bool = False) -> list[TagMove]:
        """Point moving tags at an earlier release, and update the release manifests to match. Version tags stay."""
        with one_call(), self._cache.in_use():
            survey = self._survey()
            for name in (name for name in cells if any(one.version == name for one in survey.releases)):
                if not any(names_cell(name, one.cell) for one in survey.releases):
                    raise InputError(
                        f"'{name}' is a release, not a cell", hint=f"to go back to it, write `--to {name}`"
                    )
            repositories = {repository.name: repository for repository in survey.repositories}
            tags = dict.fromkeys((release.repository, release.cell) for release in survey.chosen(cells))
            moves = plan_rollback([repositories[name].histories[cell] for name, cell in tags], to)
            if dry_run:
                return moves
            # Include tags that are already at their target, so that a second run finishes an interrupted one.
            targets = [_as_current(move.target) for move in moves if move.target]
            entries = {target: self._manifest_of([target]) for target in targets}
            for move in moves:
                move.carry_out(self._registry)
        for path, manifest in self._manifests().items():
            for target in (target for target in targets if target.repository in _repositories_in(manifest)):
                update_release(path, entries[target])
        return moves

    def retire(
        self,
        cells: Sequence[str] = (),
        *,
        keep: int | None = None,
        older_than: str | None = None,
        confirm: bool = False,
        no_machine_images: bool = False,
        allow_unread: bool = False,
    ) -> list[ReleaseRetention]:
        """Decide which old releases to delete, and return each release with the reason to keep it, if any.

        Nothing is deleted unless `confirm` is set.
        """
        limits, manifests = Limits.parse(keep, older_than), self._manifests()
        if not no_machine_images and not any(manifest.machine_images for manifest in manifests.values()):
            self._check_machine_images(is_deleting=confirm, has_manifest=bool(manifests))
        uses = uses_of_images(manifests, Locks(self._matrix), self._cells)
        with one_call(), self._cache.in_use():
            survey = (surveyor := self._surveyor()).survey(self._places(), are_prefixes=not self._named)
            chosen, everything = survey.chosen(cells), surveyor.widened(survey)
            plan = retentions(chosen, everything.repositories, limits, uses, self._parents_of)
            old = [one.release for one in plan if not one.kept_because]
            self._check_unread(everything.unread, is_refused=confirm and bool(old) and not allow_unread)
            for repository in survey.repositories if confirm else ():
                if here := [release for release in old if release.repository == repository.name]:
                    with self._reporter.task(f"delete old releases in {repository.name}"):
                        (remover := Remover(repository, self._registry)).require_unchanged()
                        remover.remove(here)
        return plan

    def _check_unread(self, causes: Sequence[str], *, is_refused: bool) -> None:
        """Warn about unreadable repositories, or raise if `is_refused`: their images may extend one being deleted."""
        if causes and is_refused:
            cause = "nothing was deleted, because images in these unreadable repositories may extend the old releases"
            hint = "make those repositories readable, or give --allow-unread if nothing there extends these releases"
            raise InputError("\n".join([f"{cause}:", *causes]), hint=hint)
        for cause in causes:
            self._reporter.warn(f"not checked: {cause}")

    def _check_machine_images(self, *, is_deleting: bool, has_manifest: bool) -> None:
        """Warn, or raise when deleting, if machine images may exist but no release manifest lists their contents."""
        hint = (
            "name the manifest that `cloud build` wrote with --release, or give --no-machine-images if there are none"
        )
        if (config := self._matrix.with_name("cloud.yaml")).exists():
            cause = f"{shown(config)} describes machine images, but no release manifest lists the cells in them"
            if is_deleting:
                raise InputError(cause, hint=hint)
            self._reporter.warn(f"{cause}; {hint}")
        elif not has_manifest and not self._matrix.exists():
            self._reporter.warn(f"machine images are not checked; {hint}")

    def _parents_of(self, release: PastRelease) -> list[str]:
        if release.records:
            return [digest for stored in release.records for digest in stored.record.parents]
        return [digest for entry in entries_of(release, self._registry) for digest in entry.parents]

    def _manifest_of(self, releases: Sequence[PastRelease]) -> Release:
        oldest_first = sorted(releases, key=lambda release: release.order)
        parts = (Release(version=one.version, images=tuple(entries_of(one, self._registry))) for one in oldest_first)
        return reduce(Release.updated, parts, Release())

    def _survey(self) -> Survey:
        survey = self._surveyor().survey(self._places(), are_prefixes=not self._named)
        for cause in survey.unread:
            self._reporter.warn(f"not checked: {cause}")
        return survey

    def _places(self) -> list[RegistryPrefix]:
        published = {name.rpartition("/")[0] for one in self._manifests().values() for name in _repositories_in(one)}
        if not (places := self._named or list(map(parse_registry_prefix, sorted(published)))):
            hint = "give --registry the same REGISTRY/PREFIX that you gave to `publish --to`"
            raise InputError("no release manifest here says where the images are published", hint=hint)
        return places

    def _surveyor(self) -> Surveyor:
        released = (image.cell for manifest in self._manifests().values() for image in manifest.images)
        return Surveyor(self._registry, self._reporter, {*released, *(cell.name for cell in self._cells)})

    @property
    def _cells(self) -> Sequence[Cell]:
        return open_matrix(self._matrix, cache=self._cache)[0].cells if self._matrix.exists() else ()

    def _manifests(self) -> dict[Path, Release]:
        return {path: read_release(path) for path in self._paths or filter(Path.exists, [DEFAULT_RELEASE])}


def _repositories_in(manifest: Release) -> set[str]:
    return {reference.partition("@")[0] for image in manifest.images for reference in image.references}


def _as_current(release: PastRelease) -> PastRelease:
    return replace(release, tags=tuple(dict.fromkeys([*release.tags, moving_tag(release.cell)])))


def _present(releases: Sequence[PastRelease]) -> list[PastRelease]:
    """Return each cell's current release in each repository: the moving tag's, or else the newest."""
    best_last = sorted(releases, key=lambda release: (release.is_current, release.has_release_tag, release.order))
    return list({(release.repository, release.cell): release for release in best_last}.values())
