"""Chooses a cell's layer compression: the spec's choice, or else the one that the lock derived from the fleet."""

from collections.abc import Callable
from typing import Literal

from envkiln.base.versions import numbers
from envkiln.model.lock import Lock
from envkiln.spec.cell import Cell
from envkiln.spec.parent import ImagePin


def compression_of(cell: Cell, lock: Lock) -> str:
    return cell.spec.compression or lock.compression or "gzip"


def has_zstd_on_record(pin: ImagePin) -> bool:
    """Return whether a published image's recorded spec or lock says that its layers use zstd."""
    return "zstd" in (pin.lock.compression, getattr(pin.spec, "compression", None))


def chosen_by_the_fleet(cell: Cell) -> Literal["zstd"] | None:
    """Return "zstd" if the container runtime of every node type in the fleet is known to support zstd layers.

    Return None if not, or if the spec sets `compression`. The lock stores this value.
    """
    rules = cell.rules.compression
    if cell.spec.compression or not rules or not (runtimes := cell.folder.runtimes):
        return None
    stated = ((one.version, rules.zstd_since.get(one.name)) for one in runtimes)
    is_read = all(version and since and numbers(version) >= numbers(since) for version, since in stated)
    return "zstd" if is_read else None


def zstd_source(
    cell: Cell, lock: Lock | None, parents_lock: Callable[[Cell], Lock | None]
) -> tuple[Cell, Literal["published image", "spec", "fleet"]] | None:
    """Return the first cell with zstd layers, from the oldest ancestor down to `cell`, and what chose zstd for it.

    Return None if there is none. Ancestors count because a cell's image contains their layers. `parents_lock` returns
    the lock of a given cell's parent. A stale lock counts too, since existing images were built from it. A `base`
    image's layers are not considered, because only the built image shows their compression.
    """
    if cell.parent_cell:
        if found := zstd_source(cell.parent_cell, parents_lock(cell), parents_lock):
            return found
    elif cell.published_ancestor and has_zstd_on_record(cell.published_ancestor[1]):
        return cell, "published image"
    if cell.spec.compression:
        return (cell, "spec") if cell.spec.compression == "zstd" else None
    return (cell, "fleet") if (lock.compression if lock else chosen_by_the_fleet(cell)) else None


def with_current_compression(cell: Cell, lock: Lock) -> Lock:
    chosen = chosen_by_the_fleet(cell)
    return lock if chosen == lock.compression else lock.model_copy(update={"compression": chosen})


def compression_changes(cell: Cell, lock: Lock) -> list[str]:
    if chosen_by_the_fleet(cell) == lock.compression:
        return []
    if not lock.compression:
        return ["every node of the fleet now reads zstd"]
    return ["compression changed" if cell.spec.compression else "not every node of the fleet is known to read zstd"]
