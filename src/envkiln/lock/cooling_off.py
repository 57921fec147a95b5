"""Drops the old pins that are too recent for a new `exclude_newer` period, such as "7 days". Other pins are kept."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from typing import TypeVar

from envkiln.base.once import Once
from envkiln.lock.conda.solver import CondaSolver
from envkiln.lock.pip.finder import PackageFinder
from envkiln.model.lock import CondaPackage, Lock, PyPIPackage
from envkiln.spec.cell import Cell
from envkiln.store.fetch.fetcher import Fetcher

P = TypeVar("P", CondaPackage, PyPIPackage)


def without_recent_pins(old: Lock, cell: Cell, fetcher: Fetcher, once: Once) -> Lock:
    """Return the old lock without the pins that were published after the cell's `exclude_newer` cutoff.

    A lock stores no upload dates, so this queries the channels and indexes. A pin with no known date is kept.
    """
    # The parent's pins are kept at any age, so we don't send their names to an index.
    inherited = {pin.sha256 for pin in parent.lock.inputs} if (parent := cell.parent) else set()
    own = [pin for pin in old.inputs if pin.sha256 not in inherited]
    of_conda = {pin.name for pin in own if isinstance(pin, CondaPackage)}
    of_pip = {pin.name for pin in own if isinstance(pin, PyPIPackage) and not pin.asked}
    recent = _recent_in_conda(of_conda, cell, fetcher) | _recent_in_pip(of_pip, cell, fetcher, once)

    def kept(pins: Iterable[P]) -> tuple[P, ...]:
        return tuple(pin for pin in pins if pin.file not in recent)

    dropped = {package.name for package in old.conda if package.file in recent}
    sources = tuple(
        source.model_copy(update={"conda": kept(source.conda), "pypi": kept(source.pypi)})
        for source in old.sources
        if not (source.sdist and source.sdist.file in recent)
    )
    pins = {"conda": kept(old.conda), "conda_cli": kept(old.conda_cli), "pypi": kept(old.pypi), "sources": sources}
    return old.model_copy(update={**pins, "provided": tuple(one for one in old.provided if one.by not in dropped)})


def _recent_in_conda(names: set[str], cell: Cell, fetcher: Fetcher) -> set[str]:
    spec, glibc = cell.spec, cell.rules.debian[cell.spec.os].glibc
    conda = CondaSolver(fetcher.cache, spec.channels, cell.platform, glibc, cutoff=spec.cutoff(datetime.now(UTC)))
    listed = conda.listed(sorted(names)) if names else {}
    return {record.file_name for records in listed.values() for record in records if conda.is_too_new(record)}


def _recent_in_pip(projects: set[str], cell: Cell, fetcher: Fetcher, once: Once) -> set[str]:
    finder = PackageFinder(cell.spec, fetcher.find_links, once)
    with ThreadPoolExecutor(16) as pool:
        return {file.name for files in pool.map(finder.files, projects) for file in files if finder.is_too_new(file)}
