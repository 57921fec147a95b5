"""Copies all that a build would download to a folder or bucket."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from envkiln.buckets import Bucket, open_bucket
from envkiln.cache.store import Cache
from envkiln.fetch.git import commit_archive
from envkiln.fetch.inputs import Fetcher
from envkiln.fetch.registry import files_of_image
from envkiln.fetch.vendored import vendor_input
from envkiln.lock.model import Input, Lock
from envkiln.progress import Reporter
from envkiln.project import Project
from envkiln.spec.cell import Cell
from envkiln.tools import all_pins

Wanted = dict[str, Callable[[], Path]]
"""By its key, how to get each input into the cache."""

_AT_ONCE = 4


class Vendored(NamedTuple):
    inputs: int
    copied: int
    size: int
    """Of those that were copied."""


def vendor(project: Project, cells: Sequence[Cell], to: str) -> Vendored:
    """What is there already stays, so one place can serve many matrices and all their old locks."""
    locks = {cell: project.current_lock(cell) for cell in cells}
    (bucket := open_bucket(to)).require_usable()
    if project.cache.remotes.vendor == to:
        # It can't mend itself.
        project.cache.remotes = replace(project.cache.remotes, vendor=None)
    with project.cache.in_use():
        wanted = downloads(all_pins(), Fetcher(project.cache, project.reporter))
        for cell, lock in locks.items():
            wanted |= downloads(lock.inputs, project.kiln(cell, lock).fetcher)
            wanted |= commits(cell, lock, project.cache) | base_files(cell, lock, project.cache)
            if not cell.is_reproducible:
                project.reporter.warn(f"{cell.name} has a step that uses the network; what that fetches is not kept")
        return copy_inputs(wanted, bucket, project.cache, project.reporter)


def copy_inputs(wanted: Wanted, bucket: Bucket, cache: Cache, reporter: Reporter) -> Vendored:
    pool = ThreadPoolExecutor(_AT_ONCE)
    try:
        with reporter.task(f"copy {len(wanted)} inputs"):
            copied = list(filter(None, pool.map(lambda key: vendor_input(bucket, key, wanted[key], cache), wanted)))
    finally:
        pool.shutdown(cancel_futures=True)
    return Vendored(len(wanted), len(copied), sum(each.size for each in copied))


def downloads(inputs: Iterable[Input], fetcher: Fetcher) -> Wanted:
    return {each.sha256: partial(fetcher.get, each) for each in inputs}


def commits(cell: Cell, lock: Lock, cache: Cache) -> Wanted:
    repositories = {str(name): source.git for name, source in cell.spec.sources.items() if source.git}
    return {
        f"git-{each.commit}": partial(commit_archive, repositories[each.name], each.commit, cache)
        for each in lock.sources
        if each.commit
    }


def base_files(cell: Cell, lock: Lock, cache: Cache) -> Wanted:
    return files_of_image(cell.spec.base, lock.base.digest, cache) if cell.spec.base and lock.base else {}
