"""Copies the layers of a cell's parents into the cell's repository from a registry, so that a push can skip them."""

from contextlib import suppress
from typing import NamedTuple

from envkiln.base.errors import EnvkilnError
from envkiln.build.status import in_layout
from envkiln.image.layout import Layout
from envkiln.image.oci import Image
from envkiln.image.pull import repository_of
from envkiln.image.registry import RegistryClient
from envkiln.ship.publish.names import RegistryPrefix, moving_tag
from envkiln.spec.cell import Cell


class MountSource(NamedTuple):
    repository: str
    digest: str


def mount_sources(cell: Cell, to: RegistryPrefix, layout: Layout, registry: RegistryClient) -> list[MountSource]:
    """Return the images in the target registry that the cell extends, from which layers can be mounted."""
    found = []
    for parent in cell.lineage[1:]:
        repository, built = to.repository(parent.name), in_layout(layout, parent)
        for reference in (
            *([f"{repository}@{built.digest}"] if built else []),
            f"{repository}:{moving_tag(parent.name)}",
        ):
            with suppress(EnvkilnError):
                if digest := registry.digest(reference):
                    found.append(MountSource(repository, digest))
                    break
    if (published := _published(cell)) and published.repository.partition("/")[0] == to.host:
        found.append(published)
    return found


def mount(found: list[MountSource], repository: str, registry: RegistryClient) -> None:
    """Copy the parent images in `found` into `repository` within the registry, so that a push can skip their layers.

    Failures are ignored, since the push then uploads those layers.
    """
    for source in found:
        with suppress(EnvkilnError):
            registry.copy(source.repository, repository, source.digest)


def relay(cell: Cell, image: Image, repository: str, registry: RegistryClient) -> None:
    """Copy the published image that the cell extends to `repository`, if some layers of `image` are not on this host.

    The push can then skip those layers.
    """
    absent = [layer.digest for layer in image.layers if not (layer.loan or layer.path.exists())]
    if (published := _published(cell)) and absent:
        registry.copy(published.repository, repository, published.digest)


def _published(cell: Cell) -> MountSource | None:
    ancestor = cell.published_ancestor
    if ancestor and (repository := repository_of(ancestor[0])):
        return MountSource(repository, ancestor[1].digest)
    return None
