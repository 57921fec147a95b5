"""Finds the repositories under the registries that a user names, and reads them."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from envkiln.base.errors import EnvkilnError, InputError, suggest
from envkiln.base.globs import names_cell
from envkiln.base.progress import Reporter
from envkiln.image.registry import Refused, RegistryClient
from envkiln.ship.history.past_release import PastRelease
from envkiln.ship.history.repository import ImageRepository, read_repository
from envkiln.ship.publish.names import RegistryPrefix


@dataclass(frozen=True)
class Survey:
    repositories: Sequence[ImageRepository]
    """The repositories that have at least one release."""
    unread: Sequence[str]
    """The reason for each repository that could not be read."""
    project_cells: Collection[str]
    """The names of the project's cells. Empty when run outside a project."""
    named: Collection[str] = ()
    """The repositories that the user named one by one."""

    @property
    def releases(self) -> list[PastRelease]:
        return [release for repository in self.repositories for release in repository.releases]

    def chosen(self, cells: Sequence[str]) -> list[PastRelease]:
        """Return the releases that match the given cells, environments or globs.

        With no names, return only this project's releases, since other projects may share the prefix.
        """
        releases = self.releases
        for name in cells:
            if not any(names_cell(name, release.cell) for release in releases):
                known = {text for release in releases for text in (release.cell, release.cell.partition(":")[0])}
                raise InputError(f"no published cell matches '{name}'", hint=suggest(name, known))
        if cells:
            return [release for release in releases if any(names_cell(name, release.cell) for name in cells)]
        own = self._own_cells([release for release in releases if release.repository not in self.named])
        if not (found := [one for one in releases if one.repository in self.named or one.cell in own]):
            hint = f"name the cells, or a repository such as {self.repositories[0].name}"
            raise InputError("the registry has releases, but none is of a cell in this project", hint=hint)
        return found

    def _own_cells(self, releases: Sequence[PastRelease]) -> set[str]:
        groups = _published_together(releases)
        if self.project_cells:
            # A cell that was removed from the matrix still counts, if it was published together with a current cell.
            environments = set(map(_environment_of, self.project_cells))
            related = (cell for group in groups if not group.isdisjoint(self.project_cells) for cell in group)
            return {cell for cell in related if _environment_of(cell) in environments}
        if len(groups) > 1:
            first, second = sorted(map(min, groups))[:2]
            cause = (
                f"{first} and {second} may belong to different projects, and no matrix here says which cells are yours"
            )
            raise InputError(cause, hint="run this in the project, or name the cells or their repository")
        return {cell for group in groups for cell in group}


def _published_together(releases: Sequence[PastRelease]) -> list[set[str]]:
    """Group the cells that were ever published together, and so belong to one project.

    Records of the same publish are recognised by their identical date.
    """
    publishes = defaultdict(set)
    for release in releases:
        for stored in release.records:
            publishes[stored.record.date].add(release.cell)
    groups = [{cell} for cell in {release.cell for release in releases}]
    for cells in {frozenset(cells) for cells in publishes.values()}:
        joined = {cell for group in groups if group & cells for cell in group}
        groups = [joined, *(group for group in groups if not group & cells)]
    return groups


def _environment_of(cell: str) -> str:
    return cell.partition(":")[0]


class Surveyor:
    """A reader of repositories, which caches each repository and each registry's list of repositories."""

    def __init__(self, registry: RegistryClient, reporter: Reporter, project_cells: Collection[str]) -> None:
        self._registry, self._reporter, self._cells = registry, reporter, project_cells
        self._read_so_far: dict[str, ImageRepository | Refused] = {}
        self._lists: dict[str, list[str] | EnvkilnError | None] = {}

    def survey(self, places: Sequence[RegistryPrefix], *, are_prefixes: bool) -> Survey:
        """Read the releases in the registry repositories at `places`.

        Each place is a REGISTRY/PREFIX. Unless `are_prefixes` is true, a place may also name a single repository.
        """
        found = [self._at(place, are_prefixes) for place in places]
        return Survey(
            list({repository.name: repository for part in found for repository in part.repositories}.values()),
            list(dict.fromkeys(cause for part in found for cause in part.unread)),
            self._cells,
            {name for part in found for name in part.named},
        )

    def widened(self, survey: Survey) -> Survey:
        """Return the repositories of `survey` together with all others below the same registry prefixes.

        Images in those others may be built on a release that is about to be deleted.
        """
        names, unread = [repository.name for repository in survey.repositories], list(survey.unread)
        for prefix in sorted({name.rpartition("/")[0] for name in names}):
            names += self._under(prefix, at_any_depth=True)
            unread += self._unlisted(host := prefix.partition("/")[0])
            if self._lists[host] is None and not self._cells:
                unread.append(f"{host} does not list its repositories, and no matrix here names the project's")
        repositories, refusals = self._read(list(dict.fromkeys(names)))
        return Survey(repositories, list(dict.fromkeys([*unread, *(one.cause for one in refusals)])), self._cells)

    def _at(self, place: RegistryPrefix, is_prefix: bool) -> Survey:
        # Some registries deny access to names that don't exist, so a denial here may just mean that this is a prefix.
        itself, refused = self._read([str(place)] if place.prefix and not is_prefix else [])
        if itself:
            return Survey(itself, (), self._cells, {str(place)})
        repositories, refusals = self._read(self._under(str(place)))
        if not repositories:
            failure = listed if isinstance(listed := self._lists[place.host], EnvkilnError) else _nothing_at(place)
            raise next(iter([*refusals, *refused]), failure)
        return Survey(repositories, [*(one.cause for one in refusals), *self._unlisted(place.host)], self._cells)

    def _under(self, prefix: str, *, at_any_depth: bool = False) -> list[str]:
        listed = self._listed(prefix.partition("/")[0])
        below = (name for name in listed if name.startswith(f"{prefix}/"))
        children = {name for name in below if at_any_depth or name.rpartition("/")[0] == prefix}
        return sorted(children | {f"{prefix}/{_environment_of(cell)}" for cell in self._cells})

    def _listed(self, host: str) -> list[str]:
        if host not in self._lists:
            try:
                self._lists[host] = self._registry.repositories(host)
            except EnvkilnError as error:
                self._lists[host] = error
            if self._lists[host] is None:
                self._reporter.warn(f"{host} does not list its repositories, so only those of this project are read")
        return listed if isinstance(listed := self._lists[host], list) else []

    def _unlisted(self, host: str) -> list[str]:
        error = self._lists[host]
        return [f"can't list the repositories: {error.cause}"] if isinstance(error, EnvkilnError) else []

    def _read(self, names: Sequence[str]) -> tuple[list[ImageRepository], list[Refused]]:
        for name in (name for name in names if name not in self._read_so_far):
            try:
                with self._reporter.task(f"read {name}"):
                    self._read_so_far[name] = read_repository(name, self._registry, self._reporter)
            except Refused as refusal:
                self._read_so_far[name] = refusal
        found = [self._read_so_far[name] for name in names]
        repositories = [one for one in found if isinstance(one, ImageRepository) and one.releases]
        return repositories, [one for one in found if isinstance(one, Refused)]


def _nothing_at(place: RegistryPrefix) -> InputError:
    hint = "give --registry the prefix that you gave to `publish --to`, or one repository: REGISTRY/PREFIX/ENVIRONMENT"
    return InputError(f"found no images from envkiln at {place}", hint=hint)
