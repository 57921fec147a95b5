"""Publishes cells in rounds: check, push by digest, record the release, tag, record the layers.

Each round finishes in every registry before the next begins. So if a publish fails or is killed, every tag still points
to a complete, recorded image, and the next publish does only the remaining work.
"""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

from envkiln.base.errors import EnvkilnError, InputError
from envkiln.base.progress import Reporter
from envkiln.image.layout import Layout
from envkiln.image.loan import despite_lost_layers
from envkiln.image.oci import Blob, Image
from envkiln.image.registry import ImmutableTag, NoRepository, Refused, RegistryClient
from envkiln.model.release import DEFAULT_RELEASE, Release, ReleasedImage, release_so_far, update_release
from envkiln.ship.lazy.choice import index_version, require_gzip_beneath
from envkiln.ship.lazy.indexer import Indexer
from envkiln.ship.publish.blob_pusher import BlobPusher
from envkiln.ship.publish.cosign import signer_for
from envkiln.ship.publish.early_uploads import EarlyUploads
from envkiln.ship.publish.layer_records import LayerRecorder
from envkiln.ship.publish.mounting import MountSource, mount, mount_sources
from envkiln.ship.publish.names import parse_registry_prefix, release_tag
from envkiln.ship.publish.outdated import removal_warning, removed_cells
from envkiln.ship.publish.publication import DocumentedImage, Documenter, Publication
from envkiln.ship.publish.push import with_all_platforms
from envkiln.ship.publish.recording import Recorder
from envkiln.ship.publish.records import keep_by_tag, records_of
from envkiln.ship.publish.registry_cache import RegistryCache
from envkiln.ship.publish.released_tags import is_published
from envkiln.ship.publish.upload import Upload
from envkiln.spec.cell import Cell
from envkiln.tools import registry_client

T = TypeVar("T")


@dataclass(frozen=True)
class Published:
    upload: Upload
    sent: dict[str, int]
    """The size of each blob that was uploaded, or that a dry run would upload, by digest."""

    def as_json(self) -> dict[str, Any]:
        upload, publication = self.upload, self.upload.publication
        return {
            "cell": publication.name,
            "digest": publication.digest,
            "reference": upload.reference,
            "tags": [f"{upload.repository}:{tag}" for tag in upload.tags],
            "platforms": {platform.image.platform: platform.image.digest for platform in publication.platforms},
            "lazy": next(filter(None, (platform.lazy_version for platform in publication.platforms)), None),
            "sent": [{"digest": digest, "size": size} for digest, size in sorted(self.sent.items())],
        }


def publish(
    cells: Sequence[Cell],
    to: Sequence[str],
    *,
    all_cells: Sequence[Cell],
    documenter: Documenter,
    gate: Callable[[Mapping[Cell, Image]], None],
    version: str | None = None,
    no_moving_tag: bool = False,
    force: bool = False,
    dry_run: bool = False,
    key: str | None = None,
    insecure: bool = False,
    release: Path = DEFAULT_RELEASE,
    passed: Mapping[str, str] | None = None,
    cache_from: Sequence[str] = (),
    lazy: str | None = None,
) -> list[Published]:
    """Push cells to each REGISTRY/PREFIX of `to`, sign them with `key`, and add them to the release manifest.

    A cell that is not built yet is built, reusing the layers that `to` and `cache_from` have. `lazy` is the version of
    the SOCI index to add: v1, v2 or none. By default a cell gets v1 if one of its node types in the fleet can use it.
    """
    if no_moving_tag and version is None:
        raise InputError("--no-moving-tag would leave the images with no tag at all", hint="give --version too")
    prefixes = list(dict.fromkeys(map(parse_registry_prefix, to)))
    trusted = [*prefixes, *map(parse_registry_prefix, cache_from)]
    by_name = with_all_platforms(all_cells, cells)
    release_tags = {name: None if version is None else release_tag(name, version) for name in by_name}
    cache, reporter = documenter.builder.cache, documenter.builder.reporter
    locks = documenter.images.locks
    versions = {cell: index_version(cell, locks.current(cell), lazy) for same in by_name.values() for cell in same}
    for removed in removed_cells(release_so_far(release), all_cells, documenter.matrix):
        reporter.warn(removal_warning(removed, release, documenter.matrix))
    with cache.in_use(), ExitStack() as stack:
        signer = stack.enter_context(signer_for(key, cache, insecure)) if key is not None else None
        registry = registry_client(cache, insecure=insecure)
        layers, layout = RegistryCache(trusted, all_cells, registry, reporter), documenter.builder.layout
        uploader = _Uploader(registry, BlobPusher(layers), layout, reporter, force)

        def early_upload_repositories(name: str) -> list[str]:
            """Return the repositories to which the cell's layers should be uploaded early.

            Skip a repository that already has the version tag: either it has these layers, or the publish will fail.
            """
            repositories = [] if dry_run else [prefix.repository(name) for prefix in prefixes]
            return [one for one in repositories if not uploader.may_be_released(one, release_tags[name])]

        def described(cell: Cell, ahead: EarlyUploads, repositories: Sequence[str]) -> DocumentedImage:
            def send(layer: Blob) -> None:
                for repository in repositories:
                    ahead.send(cell, repository, layer)

            return documenter.to_publish(cell, layers, send)

        def indexed(one: DocumentedImage) -> DocumentedImage:
            if not (index := versions[one.cell]):
                return one
            if lazy:
                require_gzip_beneath(one.cell, one.image)
            reads = documenter.results.reads_of(one.image)
            return replace(one, lazy=Indexer(cache, reporter, layers.lend).index(one.cell, one.image, index, reads))

        def check_and_push() -> tuple[list[list[Upload]], list[Published]]:
            with (ahead := EarlyUploads(uploader.pusher)).running():
                images = [described(cell, ahead, early_upload_repositories(cell.name)) for cell in versions]
                gate({one.cell: one.image for one in images})
                images = list(map(indexed, images))
            publications = [Publication(name, [one for one in images if one.cell.name == name]) for name in by_name]
            publications.sort(key=lambda publication: len(publication.cells[0].lineage))
            lanes = [
                [Upload(one, prefix, release_tags[one.name], not no_moving_tag) for one in publications]
                for prefix in prefixes
            ]
            if dry_run:
                return lanes, [result for lane in lanes for result in uploader.rehearse(lane)]
            _in_round(lanes, uploader.check_early)
            return lanes, _in_round(lanes, uploader.push)

        lanes, results = despite_lost_layers(check_and_push)
        if dry_run:
            return results
        _in_round(lanes, uploader.check)
        recorder = Recorder(registry, version, is_signing=bool(signer), passed=passed or {})
        states_before = _in_round(lanes, recorder.look)
        if signer:
            for upload in chain(*lanes):
                with reporter.task(f"sign {upload.publication.name} in {upload.repository}"):
                    signer.sign(upload.publication, upload.repository)
        recorder.record(states_before)
        _in_round(lanes, uploader.tag)
        images = [documented for upload in lanes[0] for documented in upload.publication.platforms]
        update_release(release, Release(version=version, images=tuple(_entry(image, results) for image in images)))
        _in_round(lanes, LayerRecorder(layers, layout, cache, reporter).record)
    return results


@dataclass(frozen=True)
class _Uploader:
    registry: RegistryClient
    pusher: BlobPusher
    layout: Layout
    reporter: Reporter
    force: bool

    def may_be_released(self, repository: str, release_tag: str | None) -> bool:
        try:
            return bool(release_tag and not self.force and self.registry.digest(f"{repository}:{release_tag}"))
        except EnvkilnError:
            return True

    def check(self, upload: Upload) -> None:
        if not upload.release_tag or self.force:
            return
        found = self.registry.digest(tag := f"{upload.repository}:{upload.release_tag}")
        if found not in (None, upload.publication.digest):
            hint = "give another --version, or add --force to replace that release for everyone who pulls it"
            raise EnvkilnError(
                f"{tag} is already released as {found}, and the new image is {upload.publication.digest}", hint=hint
            )

    def check_early(self, upload: Upload) -> None:
        """Raise before a long upload if the version tag already points to another image.

        Denied access is ignored here, since it may only mean that the repository is new.
        """
        with suppress(Refused):
            self.check(upload)

    def push(self, upload: Upload) -> Published:
        publication, sizes = upload.publication, upload.publication.blob_sizes
        with self.reporter.task(f"push {publication.name} to {upload.repository}", sum(sizes.values())) as advance:
            mount(self._mount_sources(upload), upload.repository, self.registry)
            sent = [
                blob
                for artifact in publication.artifacts
                for blob in self.pusher.push(artifact, publication.cells, upload.repository, advance)
            ]
        return Published(upload, {digest: sizes[digest] for digest in sent})

    def tag(self, upload: Upload) -> None:
        repository, digest = upload.repository, upload.publication.digest
        if not upload.release_tag:
            keep_by_tag(digest, repository, self.registry)
        for tag in upload.tags:
            # Registries with immutable tags refuse to set a tag again, even to the same digest.
            if (replaced := self.registry.digest(f"{repository}:{tag}")) == digest:
                continue
            if replaced and self._may_lose_last_tag(upload, tag, replaced):
                keep_by_tag(replaced, repository, self.registry)
            try:
                self.registry.tag(repository, digest, tag)
            except ImmutableTag as error:
                raise EnvkilnError(error.cause, hint=_immutable_tag_hint(upload, tag)) from None

    def _may_lose_last_tag(self, upload: Upload, tag: str, image: str) -> bool:
        """Return whether `image` was published and has no version tag other than `tag`."""
        repository = upload.repository
        records = list(filter(None, records_of(image, repository, self.registry)))
        others = {release_tag(record.cell, record.version) for record in records if record.version} - {tag}
        if any(self.registry.digest(f"{repository}:{other}") == image for other in sorted(others)):
            return False
        return bool(records) or is_published(image, repository, self.registry)

    def rehearse(self, lane: Sequence[Upload]) -> list[Published]:
        asked: set[tuple[str, str]] = set()
        unread: set[str] = set()
        results = []
        for upload in lane:
            sizes = upload.publication.blob_sizes
            new = [digest for digest in sizes if (upload.repository, digest) not in asked]
            asked.update((upload.repository, digest) for digest in new)
            if upload.repository in unread or (missing := self._missing(upload, new)) is None:
                unread.add(upload.repository)
                missing = new
            for source in self._mount_sources(upload):
                missing = self.registry.missing(source.repository, missing)
            image = upload.publication.artifacts[0]
            lacking = [digest for digest in missing if digest in image.blobs]
            mountable = self.pusher.sources(image, upload.publication.cells, upload.repository, lacking)
            self.pusher.count_as_pushed(image, upload.repository)
            results.append(Published(upload, {digest: sizes[digest] for digest in missing if digest not in mountable}))
        return results

    def _mount_sources(self, upload: Upload) -> list[MountSource]:
        cells = upload.publication.cells
        return [source for cell in cells for source in mount_sources(cell, upload.prefix, self.layout, self.registry)]

    def _missing(self, upload: Upload, digests: Sequence[str]) -> list[str] | None:
        """Return the blobs that the repository lacks. Warn and return None if the repository may not exist yet."""
        try:
            self.registry.require_repository(upload.repository)
            self.check(upload)
            return self.registry.missing(upload.repository, digests)
        except NoRepository as error:
            self.reporter.warn(f"{error.cause}; unless a creation template covers it, {error.hint}")
        except Refused:
            if not self.registry.accepts_login(upload.repository):
                raise
            doubt = "either it does not exist yet, or you have no access to it"
            self.reporter.warn(f"{upload.repository} can't be read, so the dry run assumes that it is empty; {doubt}")
        return None


def _immutable_tag_hint(upload: Upload, immutable_tag: str) -> str:
    if immutable_tag != upload.release_tag and upload.release_tag:
        return "add --no-moving-tag, which sets only the version tag"
    return "give --no-moving-tag, and a --version that is not released yet"


def _in_round(lanes: Sequence[Sequence[Upload]], step: Callable[[Upload], T]) -> list[T]:
    """Call the function `step` on every upload, and return the results. `lanes` has one list for each registry.

    Registries are handled concurrently. Within a registry the cells go in turn, so a shared layer is uploaded once.
    """
    with ThreadPoolExecutor(len(lanes)) as pool:
        return [result for results in pool.map(lambda lane: list(map(step, lane)), lanes) for result in results]


def _entry(documented: DocumentedImage, results: Sequence[Published]) -> ReleasedImage:
    uploads = [result.upload for result in results if result.upload.publication.name == documented.cell.name]
    references = tuple(upload.reference for upload in uploads)
    tags = tuple(f"{upload.repository}:{tag}" for upload in uploads for tag in upload.tags)
    return documented.release_entry.model_copy(update={"references": references, "tags": tags})
