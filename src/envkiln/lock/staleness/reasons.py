"""Explains why a lock no longer matches its cell."""

from collections.abc import Iterator, Sequence

from envkiln.lock.staleness.code_needs import dev_packages_of
from envkiln.lock.staleness.corrections import corrections
from envkiln.lock.staleness.downloads import download_changes
from envkiln.lock.staleness.input_hashes import changed_parts
from envkiln.lock.staleness.local_files import rebuilt_files
from envkiln.lock.staleness.request import request_hash
from envkiln.model.lock import Lock
from envkiln.model.ubuntu import is_ubuntu
from envkiln.spec.cell import Cell
from envkiln.spec.compression import compression_changes


def why_stale(cell: Cell, lock: Lock) -> list[str]:
    """Return the reasons why a lock is stale, or an empty list if it is current."""
    return [*why_to_solve(cell, lock), *download_changes(cell, lock), *compression_changes(cell, lock)]


def brief_reasons(reasons: Sequence[str], most: int = 3) -> str:
    """Join the first few reasons why a lock is stale into one line, and count the rest."""
    return "; ".join([*reasons[:most], *([f"and {len(reasons) - most} more"] if len(reasons) > most else [])])


def why_to_solve(cell: Cell, lock: Lock) -> list[str]:
    """Return the reasons why a lock's packages must be solved again.

    Models and downloads are pinned without a solve.
    """
    if lock.edition != cell.edition:
        return [f"it is of edition {lock.edition}, not {cell.edition}"]
    if (parent := cell.parent_cell) and not (cell.parent and not why_stale(parent, cell.parent.lock)):
        return [f"{parent.name}, which it extends, has no current lock"]
    changes = [f"{part} changed" for part in changed_parts(cell, lock)] if lock.basis else corrections(cell, lock)
    # In early editions the spec hash includes URLs, and is kept when a URL changes. There only the lock's metadata
    # decides.
    may_differ = lock.basis and lock.rules.hashes_addresses
    if not (changes or may_differ) and lock.spec != request_hash(cell):
        changes = ["the spec changed"]
    changes += (str(one.outdated) for one in cell.translations if one.outdated)
    changes += (f"the file {file} changed" for file in rebuilt_files(cell, lock))
    return changes or list(_missing_pins(cell, lock))


def _missing_pins(cell: Cell, lock: Lock) -> Iterator[str]:
    """Yield what is missing from a lock, for example after a manual edit or a bad merge."""
    pinned = {package.name for package in lock.conda}
    needed = {name for package in lock.conda for name in package.needs if not name.startswith("__")}
    needed |= set() if cell.spec.base_python else {"python"}
    yield from (f"it lacks the conda package {name}" for name in sorted(needed - pinned))
    sources = {source.name for source in lock.sources}
    yield from (f"it lacks the source {name}" for name in cell.spec.sources if name not in sources)
    # A lock that was upgraded from an earlier edition was solved for builds that didn't get the cell's -dev packages.
    for source in (one for one in lock.sources if one.name not in cell.spec.sources and "gcc" in one.apt):
        unseen = (name for name in dev_packages_of(cell) if name.partition("=")[0].endswith("-dev"))
        yield from (f"the build of {source.name} lacks {name}" for name in unseen if name not in source.apt)
    if (cell.spec.base or is_ubuntu(cell.spec.os)) and not lock.base:
        yield "it lacks the base image"
