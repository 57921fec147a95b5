"""Finds layers that registries already have, using the layer records that `publish` stored there.

A record's tag contains the digest of its blob, and the record refers to everything else by digest. So damage shows as a
wrong hash, and no manifest has to be read, which Docker Hub would count as a pull.
"""

import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from envkiln.base.errors import EnvkilnError
from envkiln.base.once import Once
from envkiln.base.progress import Reporter
from envkiln.base.threads import side_by_side
from envkiln.image.loan import Loan, LostLayer
from envkiln.image.oci import Blob, Image
from envkiln.image.pull import repository_of
from envkiln.image.registry import NoAnswer, Refused, RegistryClient
from envkiln.layers.cached import CachedLayer, LayerNotes
from envkiln.ship.publish.names import LAYERS_TAG, RegistryPrefix, cell_mark, short_digest
from envkiln.spec.cell import Cell
from envkiln.store.fetch.vendored import intact_download, kept_download

if TYPE_CHECKING:
    from envkiln.image.blobs import RepositoryBlobs
    from envkiln.model.layer_record import LayerRecord, RecordedLayer

REQUESTS_AT_ONCE = 8
_RECORDS_OF_THE_CELL = 5
_OTHER_CELLS = 20
"""The most other cells to look at in each repository. Only the newest record of each cell is read."""


class RegistryCache:
    """A layer cache that reuses the layers of images published directly under the `trusted` registry prefixes.

    Any failure is a cache miss.
    """

    def __init__(
        self, trusted: Sequence[RegistryPrefix], all_cells: Sequence[Cell], registry: RegistryClient, reporter: Reporter
    ) -> None:
        self.registry, self._reporter, self._once = registry, reporter, Once()
        self._trusted, self._all_cells = list(dict.fromkeys(trusted)), all_cells
        self.was_asked = False
        self.damaged: set[tuple[str, str]] = set()
        """The (host, digest) of each blob whose bytes don't match its digest. A host's repositories share storage."""
        self._lost: set[tuple[str, str]] = set()
        """The (repository, digest) of each blob that a record lists but that could not be downloaded."""
        self._bundles: dict[str, dict[str, list[str]]] = {}
        """The digests of the zips that contain each cached result, such as a layer's scan.

        The keys are the repository, and then the result's name.
        """

    def lend(self, cell: Cell, names: Sequence[str]) -> dict[str, CachedLayer]:
        """Return the requested layers that a registry already has, so that a build need not make them.

        Each name is a recipe's key or a layer's digest.
        """
        return {name: layer for name, (_, layer) in self._found(cell, names, self._repositories(cell)).items()}

    def holders(self, cell: Cell, digests: Sequence[str], beside: str) -> dict[str, str]:
        """Map each layer's digest to another repository that has the layer, in the same registry as `beside`."""
        others = [one for one in self._repositories(cell) if one != beside and host_of(one) == host_of(beside)]
        return {digest: repository for digest, (repository, _) in self._found(cell, digests, others).items()}

    def renewed(self, cell: Cell, image: Image) -> Image | None:
        """Update the repository from which each layer that the image reuses from a registry will be fetched.

        Return the updated image. Return None if the image reuses a layer from a repository that is no longer trusted,
        or if such a layer is neither on this host nor in a registry.
        """
        if not all(self._is_trusted(loan.repository) for loan in image.loans):
            return None
        offered = self.lend(cell, [one.digest for one in image.layers if one.loan or not one.path.exists()])
        layers = []
        for layer in image.layers:
            lent = offered[layer.digest].blob if layer.digest in offered else None
            if layer.path.exists():
                layers.append(replace(layer, loan=replace(lent.loan, fetch=None) if lent and lent.loan else None))
            elif lent or not layer.loan:
                layers.append(replace(layer, path=lent.path, loan=lent.loan) if lent else layer)
            else:
                return None
        return replace(image, layers=tuple(layers))

    def newest_record(self, cell: Cell, repository: str) -> "LayerRecord | None":
        """Return the newest list of reusable layers that `publish` stored for the cell in the repository.

        Return None if there is none, or if a zip of cached results that it refers to could not be downloaded.
        """
        for _, record in self._read([(repository, digest) for digest in self._listed(cell, repository)[0][:1]]):
            if not any((repository, digest) in self._lost for digest in record.facts):
                return record
        return None

    def blobs(self, repository: str) -> "RepositoryBlobs":
        # This import is slow, and a push after a code edit doesn't need it.
        from envkiln.image.blobs import RepositoryBlobs

        return self._once.get(("blobs", repository), partial(RepositoryBlobs, self.registry, repository))

    def _found(
        self, cell: Cell, names: Sequence[str], repositories: Sequence[str]
    ) -> dict[str, tuple[str, CachedLayer]]:
        found: dict[str, tuple[str, CachedLayer]] = {}
        batches = self._batches(cell, repositories)
        while (wanted := set(names) - found.keys()) and (batch := next(batches, None)) is not None:
            self.was_asked = True
            for repository, record in self._read(batch):
                named = {name: one for one in record.layers for name in (one.key, one.blob.digest) if name in wanted}
                offers = side_by_side(partial(self._offer, repository), list(named.values()), REQUESTS_AT_ONCE)
                found |= {name: (repository, one) for name, one in zip(named, offers, strict=True) if name and one}
                wanted -= found.keys()
        return found

    def _batches(self, cell: Cell, repositories: Sequence[str]) -> Iterator[list[tuple[str, str]]]:
        """Yield batches of the (repository, digest) of records that may list layers for the cell to reuse.

        The first batch has only the cell's newest record in its own repository, which is enough for an unchanged cell.
        """
        own = [one for one in repositories if one.endswith(f"/{cell.environment}")]
        yield [(one, digest) for one in own for digest in self._listed(cell, one)[0][:1]]
        listed = side_by_side(partial(self._listed, cell), repositories, REQUESTS_AT_ONCE)
        pairs = zip(repositories, listed, strict=True)
        yield [(one, digest) for one, (of_the_cell, of_others) in pairs for digest in (*of_the_cell, *of_others)]

    def _repositories(self, cell: Cell) -> list[str]:
        cells = dict.fromkeys(one.name.partition(":")[0] for one in (*cell.lineage, *self._all_cells))
        found = [prefix.repository(name) for name in cells for prefix in self._trusted]
        parent = repository_of(ancestor[0]) if (ancestor := cell.published_ancestor) else None
        return list(dict.fromkeys([*found, *([parent] if parent and self._is_trusted(parent) else [])]))

    def _is_trusted(self, repository: str) -> bool:
        """Return whether the repository is directly under a trusted prefix. Deeper ones may have other writers."""
        return repository.rpartition("/")[0] in map(str, self._trusted)

    def _listed(self, cell: Cell, repository: str) -> tuple[list[str], list[str]]:
        """Return the digests of the repository's records of reusable layers: the cell's own, and those of other cells.

        Each list has the newest first.
        """
        tags = filter(
            None, map(LAYERS_TAG.fullmatch, self._once.get(("tags", repository), partial(self._tags, repository)))
        )
        by_cell: dict[str, list[str]] = {}
        for tag in sorted(tags, key=lambda tag: int(tag["date"], 16), reverse=True):
            by_cell.setdefault(tag["cell"], []).append(f"sha256:{tag['record']}")
        own = by_cell.pop(cell_mark(cell.name, cell.platform.name), [])
        return own[:_RECORDS_OF_THE_CELL], [digests[0] for digests in by_cell.values()][:_OTHER_CELLS]

    def _tags(self, repository: str) -> list[str]:
        try:
            return self.registry.tags(repository)
        except Refused as error:
            # Some registries deny access to a repository that doesn't exist yet, so warn only if the login is bad.
            if not self.registry.accepts_login(repository):
                self._warn(f"no layers are reused from {repository}: {error.cause}", once_for=host_of(repository))
        except EnvkilnError as error:
            self._warn(f"no layers are reused from {repository}: {error.cause}", once_for=host_of(repository))
        return []

    def _read(self, places: Sequence[tuple[str, str]]) -> list[tuple[str, "LayerRecord"]]:
        def read(place: tuple[str, str]) -> "LayerRecord | None":
            return self._once.get(("record", *place), partial(self._record, *place))

        records = side_by_side(read, places, REQUESTS_AT_ONCE)
        return [(repository, record) for (repository, _), record in zip(places, records, strict=True) if record]

    def _record(self, repository: str, digest: str) -> "LayerRecord | None":
        from envkiln.model.layer_record import LayerRecord

        if not (path := self._download(repository, digest, "a layer record")):
            return None
        try:
            record = LayerRecord.model_validate_json(path.read_bytes())
        except ValueError:
            self._warn(f"{repository} has a layer record that this version of envkiln can't read; ignoring it")
            return None
        for bundle, names in record.facts.items():
            for name in names:
                self._bundles.setdefault(repository, {}).setdefault(name, []).append(bundle)
        return record

    def _offer(self, repository: str, layer: "RecordedLayer") -> CachedLayer | None:
        try:
            notes, digest = LayerNotes(**layer.notes), layer.blob.digest
        except TypeError:
            # A newer envkiln added a note that may affect the image, so don't reuse the layer.
            return None
        if not notes.is_empty:
            if (repository, digest) in self._lost:
                return None
            try:
                if self.blobs(repository).size_of(digest) != layer.blob.size:
                    return None
            except NoAnswer as error:
                self._warn(f"can't check which layers {repository} has ({error})", once_for=repository)
                return None
        # Remove a damaged download now, or its file would be mistaken for the layer.
        intact_download(cache := self.registry.cache, key := digest.partition(":")[2])
        loan = Loan(
            repository,
            partial(self._fact, repository),
            partial(self._fetch, repository, layer.blob.digest, layer.blob.size),
        )
        return CachedLayer(Blob(cache.entry("downloads", key), **layer.blob.model_dump(), loan=loan), notes)

    def _fact(self, repository: str, name: str) -> bytes | None:
        for digest in dict.fromkeys(self._bundles.get(repository, {}).get(name, ())):
            if path := self._download(repository, digest, "a layer's metadata"):
                try:
                    with zipfile.ZipFile(path) as bundle:
                        return bundle.read(name)
                except (zipfile.BadZipFile, KeyError):
                    self._lost.add((repository, digest))
        return None

    def _fetch(self, repository: str, digest: str, size: int) -> None:
        if not self._download(repository, digest, "a layer", size):
            raise LostLayer(f"{repository} no longer has the layer {digest}", hint="try again")

    def _download(self, repository: str, digest: str, what: str, size: int | None = None) -> Path | None:
        def save(to: Path) -> None:
            if (repository, digest) in self._lost:
                raise NoAnswer
            reporter = self._reporter if size else Reporter()
            with reporter.task(f"fetch the layer {short_digest(digest)}", size) as advance:
                try:
                    is_intact = self.blobs(repository).save(digest, to, advance)
                except NoAnswer:
                    is_intact = self.blobs(repository).save(digest, to, advance)
            if not is_intact:
                self.damaged.add((host_of(repository), digest))
                raise NoAnswer("it is damaged")

        try:
            return kept_download(self.registry.cache, digest.partition(":")[2], save)
        except NoAnswer as error:
            if (repository, digest) not in self._lost:
                self._lost.add((repository, digest))
                self._warn(f"can't read {what} in {repository} ({error}); continuing without it")
            return None

    def _warn(self, message: str, once_for: str = "") -> None:
        self._once.get(("warned", once_for or message), partial(self._reporter.warn, message))


def host_of(repository: str) -> str:
    return repository.partition("/")[0]
