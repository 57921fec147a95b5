"""A bare push, for trying an image out. It has no audit, attachments or release."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

from envkiln.base.errors import InputError
from envkiln.base.once import Once
from envkiln.build.assemble import BuiltImage
from envkiln.build.status import BuiltImages
from envkiln.image.artifact import image_artifact
from envkiln.image.oci import Blob
from envkiln.image.registry import RegistryClient
from envkiln.layers.job import Watchers
from envkiln.ship.publish.mounting import donors, mount, relay
from envkiln.ship.publish.names import moving_tag, parse_registry_prefix
from envkiln.ship.publish.released_tags import require_unreleased_tag
from envkiln.spec.cell import Cell
from envkiln.tools import registry_client

SendLayer = Callable[[Cell, Blob], None]
_UPLOADS_AT_ONCE = 4


def build_and_push(
    build: Callable[[Callable[[Cell], Watchers]], list[BuiltImage]],
    watchers: Watchers,
    cells: Sequence[Cell],
    to: str,
    all_cells: Sequence[Cell],
    images: BuiltImages,
    gate: Callable[[BuiltImage], None],
) -> list[BuiltImage]:
    """Check the request, send package layers ahead as `build` makes them, and push the rest after the gate."""
    prefix, by_name, reporter = parse_registry_prefix(to), with_all_platforms(all_cells, cells), images.reporter
    with images.cache.in_use():
        registry = registry_client(images.cache)
        registry.crane()  # If it can't be had, better to know before the build.
        with _sent_ahead({name: prefix.repository(name) for name in by_name}, registry) as send:
            results = build(lambda cell: replace(watchers, layer_made=partial(send, cell)))
            for result in results:
                gate(result)
        for name in by_name:
            # These passed the gate. Another build may have replaced them in the layout since.
            built = {result.cell: result.image for result in results if result.cell.name == name}
            repository = prefix.repository(name)
            artifact = image_artifact(list(built.values()))
            require_unreleased_tag(name, artifact.digest, repository, registry)
            with reporter.task(f"push {name} to {repository}", sum(artifact.blob_sizes.values())) as advance:
                for cell, image in built.items():
                    mount(donors(cell, prefix, images.layout, registry), repository, registry)
                    relay(cell, image, repository, registry)
                registry.push(artifact, repository, advance)
                registry.tag(repository, artifact.digest, moving_tag(name))
    return results


@contextmanager
def _sent_ahead(repositories: dict[str, str], registry: RegistryClient) -> Iterator[SendLayer]:
    stop, uploads = threading.Event(), Once()

    def send(cell: Cell, layer: Blob) -> None:
        # It takes long to import, and after an edit of code there is nothing to send ahead.
        from envkiln.image.early_upload import EarlyUploads

        if repository := repositories.get(cell.name):
            pool.submit(uploads.get(repository, partial(EarlyUploads, registry, repository, stop)).send, layer)

    pool = ThreadPoolExecutor(_UPLOADS_AT_ONCE)
    try:
        yield send
        pool.shutdown()
    finally:
        stop.set()
        pool.shutdown(cancel_futures=True)


def with_all_platforms(all_cells: Sequence[Cell], cells: Sequence[Cell]) -> dict[str, list[Cell]]:
    chosen = {(cell.name, cell.platform) for cell in cells}
    by_name = {cell.name: [other for other in all_cells if other.name == cell.name] for cell in cells}
    for cell in (cell for same in by_name.values() for cell in same if (cell.name, cell.platform) not in chosen):
        hint = "leave --platform out; a cell's platforms are published together"
        raise InputError(f"the tag of {cell.name} would lose {cell.platform}", hint=hint)
    return by_name
