"""Lets a machine publish a cell that it never built, from what a shared cache says of the image.

Publishing reads an image's layers for the audit and the SBOM. Their results are kept with its
configuration, under the hash of the cell's inputs.
"""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from envkiln.build.status import inputs_hash
from envkiln.image.oci import Blob, Image
from envkiln.image.registry import Refused, RegistryClient
from envkiln.judge.audit.store import image_key
from envkiln.judge.scan.contents.components import components_key
from envkiln.ship.publish.names import RegistryPrefix
from envkiln.ship.publish.publication import DocumentedImage, Documenter
from envkiln.spec.cell import Cell
from envkiln.store.cache import Cache, Kind
from envkiln.store.shared_cache import SharedCache


def share_results(documented: DocumentedImage, cache: Cache, shared: SharedCache | None) -> None:
    if not (shared and shared.is_writable and documented.cell.is_reproducible):
        return
    record = {
        "config": documented.image.config,
        "layers": [layer.described for layer in documented.image.layers],
        "results": {
            key: cache.entry(kind, key).read_text() for kind, key in _results(documented.cell, documented.image)
        },
    }
    shared.keep(_name(documented.inputs), record)


def from_shared_results(
    documenter: Documenter, cell: Cell, registry: RegistryClient, prefixes: Sequence[RegistryPrefix]
) -> DocumentedImage | None:
    """None if the cell is in the layout, where it is built if its layers turn out to be needed."""
    builder = documenter.builder
    if not builder.shared or builder.layout.get(cell.name, cell.platform.name):
        return None
    build = builder.prepare(cell, builder.locks.current(cell))
    if record := builder.shared.record(_name(inputs_hash(cell, build.lock, build.local))):
        layers = (Blob(builder.layout.blob(layer["digest"]), **layer) for layer in record["layers"])
        image = Image(record["config"], tuple(layers))
        # Another release of envkiln may look for other things.
        is_complete = all(key in record["results"] for _, key in _results(cell, image))
        if is_complete and all(_holds(registry, prefix.repository(cell.name), image) for prefix in prefixes):
            for kind, key in _results(cell, image):
                builder.cache.ensure(kind, key, partial(Path.write_text, data=record["results"][key]))
            return documenter.documented(build, image)
    builder.build([cell], frozen=True)
    return None


def _holds(registry: RegistryClient, repository: str, image: Image) -> bool:
    try:
        return registry.digest(f"{repository}@{image.digest}") is not None
    except Refused:
        # The repository may be new. If the login is wrong, the push will say so.
        return False


def _results(cell: Cell, image: Image) -> list[tuple[Kind, str]]:
    return [("notes", components_key(image)), ("audits", image_key(image, cell.folder.needs))]


def _name(inputs: str) -> str:
    return f"images/{inputs}"
