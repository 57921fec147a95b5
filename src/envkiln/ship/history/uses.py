"""Finds what still needs a published image outside the registry: machine images, locks, cells and manifests."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from envkiln.base.errors import shown
from envkiln.lock.locks import Locks
from envkiln.model.lock_file import read_lock
from envkiln.model.release import Release, parent_images
from envkiln.spec.cell import Cell


def uses_of_images(manifests: Mapping[Path, Release], locks: Locks, cells: Sequence[Cell]) -> dict[str, str]:
    """Map each needed image's digest or REPOSITORY:TAG to a description of what needs it.

    If an image has several uses, the one that is hardest to fix is given.
    """
    uses: dict[str, str] = {}
    for machine in (machine for release in manifests.values() for machine in release.machine_images):
        for reference in machine.images:
            uses.setdefault(reference.rpartition("@")[2], f"in the machine image {machine.name} ({machine.id})")
    # Other matrices may share the locks folder, so read every lock in it. Skip `_extended`, the parents' own locks.
    paths = (path for path in sorted(locks.folder.glob("*/*.*.json")) if path.parent != locks.images.folder)
    for lock in filter(None, map(read_lock, paths)):
        for digest in parent_images(lock):
            uses.setdefault(digest, f"the lock of {lock.cell} builds on it")
    # A cell may name an image that no lock has pinned yet.
    for cell in cells:
        bases = [part.base for part in cell.composition.everything]
        for reference in filter(None, [*bases, cell.published_ancestor and cell.published_ancestor[0]]):
            uses.setdefault(reference.rpartition("@")[2], f"{cell.name} builds on it")
    for path, release in manifests.items():
        for image in release.images:
            uses.setdefault(image.digest, f"in {shown(path)}")
    return uses
