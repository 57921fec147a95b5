"""The plain push of `build --push`, for trying an image out. It has no audit, SBOM, provenance or release record."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from envkiln.base.errors import InputError
from envkiln.build.assemble import BuiltImage
from envkiln.build.status import BuiltImages
from envkiln.image.artifact import image_artifact
from envkiln.image.loan import despite_lost_layers
from envkiln.image.oci import Blob, Image
from envkiln.layers.job import Watchers
from envkiln.ship.publish.blob_pusher import BlobPusher
from envkiln.ship.publish.early_uploads import EarlyUploads
from envkiln.ship.publish.mounting import mount, mount_sources, relay
from envkiln.ship.publish.names import moving_tag, parse_registry_prefix
from envkiln.ship.publish.registry_cache import RegistryCache
from envkiln.ship.publish.released_tags import require_unreleased_tag
from envkiln.spec.cell import Cell


def build_and_push(
    build: Callable[[Callable[[Cell], Watchers]], list[BuiltImage]],
    watchers: Watchers,
    cells: Sequence[Cell],
    to: str,
    all_cells: Sequence[Cell],
    images: BuiltImages,
    gate: Callable[[BuiltImage], None],
    layers: RegistryCache,
) -> list[BuiltImage]:
    """Build the cells and push them. Package layers are uploaded during the build, and the rest after the gate."""
    prefix, by_name = parse_registry_prefix(to), with_all_platforms(all_cells, cells)
    registry, pusher = layers.registry, BlobPusher(layers)

    def attempt() -> list[BuiltImage]:
        def send(cell: Cell, layer: Blob) -> None:
            if cell.name in by_name:
                ahead.send(cell, prefix.repository(cell.name), layer)

        with (ahead := EarlyUploads(pusher)).running():
            results = build(lambda cell: replace(watchers, layer_made=partial(send, cell)))
            for result in results:
                gate(result)
        for name in by_name:
            # Push the images that passed the gate, not the layout's: another build may have replaced those since.
            push(name, {result.cell: result.image for result in results if result.cell.name == name})
        return results

    def push(name: str, built: dict[Cell, Image]) -> None:
        repository, artifact = prefix.repository(name), image_artifact(list(built.values()))
        is_first = require_unreleased_tag(name, artifact.digest, repository, registry) is None
        with images.reporter.task(f"push {name} to {repository}", sum(artifact.blob_sizes.values())) as advance:
            for cell, image in built.items():
                mount(mount_sources(cell, prefix, images.layout, registry), repository, registry)
                relay(cell, image, repository, registry)
            # Looking for layers to mount is slow, and finds none if only code was edited, so skip it then.
            if is_first or layers.was_asked:
                pusher.push(artifact, list(built), repository, advance)
            else:
                registry.push(artifact, repository, advance)
            registry.tag(repository, artifact.digest, moving_tag(name))

    with images.cache.in_use():
        registry.crane()  # Fail before the build if crane is not available.
        return despite_lost_layers(attempt)


def with_all_platforms(all_cells: Sequence[Cell], cells: Sequence[Cell]) -> dict[str, list[Cell]]:
    chosen = {(cell.name, cell.platform) for cell in cells}
    by_name = {cell.name: [other for other in all_cells if other.name == cell.name] for cell in cells}
    for cell in (cell for same in by_name.values() for cell in same if (cell.name, cell.platform) not in chosen):
        hint = "leave --platform out; all architectures of a cell are published together, under one tag"
        raise InputError(f"{cell.name} can't be pushed without its {cell.platform} image", hint=hint)
    return by_name
