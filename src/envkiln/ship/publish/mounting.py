"""Gives a repository the layers that a cell extends, from the registry that has them, so that a push skips them."""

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


class Donor(NamedTuple):
    repository: str
    digest: str


def donors(cell: Cell, to: RegistryPrefix, layout: Layout, registry: RegistryClient) -> list[Donor]:
    """The images in the same registry that it extends."""
    found = []
    for parent in cell.lineage[1:]:
        repository, built = to.repository(parent.name), in_layout(layout, parent)
        for reference in (
            *([f"{repository}@{built.digest}"] if built else []),
            f"{repository}:{moving_tag(parent.name)}",
        ):
            with suppress(EnvkilnError):
                if digest := registry.digest(reference):
                    found.append(Donor(repository, digest))
                    break
    if (published := _published(cell)) and published.repository.partition("/")[0] == to.host:
        found.append(published)
    return found


def mount(found: list[Donor], repository: str, registry: RegistryClient) -> None:
    """If that is refused, the push uploads them."""
    for donor in found:
        with suppress(EnvkilnError):
            registry.copy(donor.repository, repository, donor.digest)


def relay(cell: Cell, image: Image, repository: str, registry: RegistryClient) -> None:
    """Passes on what this host lacks too, from whichever registry."""
    absent = [layer.digest for layer in image.layers if not (layer.loan or layer.path.exists())]
    if (published := _published(cell)) and absent:
        registry.copy(published.repository, repository, published.digest)


def _published(cell: Cell) -> Donor | None:
    ancestor = cell.published_ancestor
    return Donor(repository, ancestor[1].digest) if ancestor and (repository := repository_of(ancestor[0])) else None
