"""A bare push, for trying an image out: no audit, attachments or release."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from envkiln.errors import InputError
from envkiln.project import Project
from envkiln.publish.crane import Crane
from envkiln.publish.destination import moving_tag, parse_destination
from envkiln.publish.parcel import image_parcel
from envkiln.spec.cell import Cell
from envkiln.tools import tool


@contextmanager
def pushed_afterwards(project: Project, cells: Sequence[Cell], to: str) -> Iterator[None]:
    """Checks the request before the block, which builds the cells, and pushes them after it."""
    destination, by_name = parse_destination(to), with_all_platforms(project, cells)
    with project.cache.in_use():
        crane = Crane(tool("crane", project.cache), project.cache)
        yield
        for name, same in by_name.items():
            parcel, repository = image_parcel(list(map(project.image, same))), destination.repository(name)
            with project.reporter.task(f"push {name} to {repository}", sum(parcel.blob_sizes.values())) as advance:
                crane.push(parcel, repository, advance)
                crane.tag(repository, parcel.digest, moving_tag(name))


def with_all_platforms(project: Project, cells: Sequence[Cell]) -> dict[str, list[Cell]]:
    chosen = {(cell.name, cell.platform) for cell in cells}
    by_name = {cell.name: [each for each in project.cells() if each.name == cell.name] for cell in cells}
    for cell in (cell for same in by_name.values() for cell in same if (cell.name, cell.platform) not in chosen):
        hint = "leave --platform out; a cell's platforms are published together"
        raise InputError(f"the tag of {cell.name} would lose {cell.platform}", hint=hint)
    return by_name
