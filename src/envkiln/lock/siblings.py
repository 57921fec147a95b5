"""Finds the most similar lock for a new cell to start from, so that changing one axis changes few packages."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from envkiln.base.errors import EnvkilnError
from envkiln.base.versions import distance
from envkiln.cuda.packages import is_cuda_package
from envkiln.model.lock import Lock
from envkiln.model.lock_file import read_lock
from envkiln.spec.cell import Cell

_AXIS = re.compile(r"([a-z]+?)([\d.]*)")


def nearest_sibling(cell: Cell, own: Path) -> Lock | None:
    """Return the lock of the same environment and architecture whose axes are closest to the cell's, or None.

    Locks of cells that have been removed from the matrix count too.
    """
    ending = f".{cell.platform.architecture}.json"
    axes = dict(_axes(own.name.removesuffix(ending)))
    others = {path: dict(_axes(path.name.removesuffix(ending))) for path in sorted(own.parent.glob(f"*{ending}"))}
    for path in sorted(others, key=lambda path: _axis_distance(axes, others[path])):
        with suppress(EnvkilnError):
            if lock := read_lock(path):
                return lock if others[path].get("cuda") == axes.get("cuda") else _without_accelerated(lock)
    return None


def _axes(tag: str) -> Iterator[tuple[str, str]]:
    return ((found[1], found[2]) for part in tag.split("-") if (found := _AXIS.fullmatch(part)))


def _axis_distance(one: dict[str, str], other: dict[str, str]) -> tuple[bool, int, int]:
    """Return a sort key for how much two cells' axes differ.

    A different Python version counts most, because few builds work with two Python versions.
    """
    different = [axis for axis in one | other if one.get(axis) != other.get(axis)]
    return (
        "py" in different,
        len(different),
        sum(distance(one.get(axis) or None, other.get(axis) or None) for axis in different),
    )


def _without_accelerated(lock: Lock) -> Lock:
    """Return the lock without its CPU-specific and CUDA-specific builds.

    Otherwise a sibling's CPU build would satisfy a CUDA cell too, and the solver would keep it.
    """
    conda = tuple(package for package in lock.conda if not re.search("cpu|cuda|gpu", package.build))
    pypi = tuple(wheel for wheel in lock.pypi if "+" not in wheel.version and not is_cuda_package(wheel.name))
    return lock.model_copy(update={"conda": conda, "pypi": pypi})
