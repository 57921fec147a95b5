"""Copies everything that a build would download to a folder or bucket."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from envkiln.base.progress import Reporter
from envkiln.build.builder import ImageBuilder
from envkiln.image.pull import remote_image
from envkiln.model.lock import Input, Lock
from envkiln.plan.plan import plan
from envkiln.spec.cell import Cell
from envkiln.spec.local_inputs import read_local_inputs
from envkiln.spec.pip_sources import source_of
from envkiln.store.buckets import open_bucket
from envkiln.store.buckets.bucket import Bucket
from envkiln.store.cache import Cache
from envkiln.store.fetch.base_reference import base_reference
from envkiln.store.fetch.fetcher import Fetcher
from envkiln.store.fetch.git import commit_archive
from envkiln.store.fetch.vendored import vendor_input
from envkiln.tools import all_pins, registry_client

Downloads = dict[str, Callable[[], Path]]
"""A map from each input's key to a function that downloads the input into the cache and returns its path."""

_AT_ONCE = 4


class Vendored(NamedTuple):
    inputs: int
    copied: int
    size: int
    """The total bytes of the inputs that were copied."""


def vendor(builder: ImageBuilder, cells: Sequence[Cell], to: str) -> Vendored:
    """Copy the cells' inputs to the folder or bucket `to`.

    Nothing is deleted, so it can serve many matrices and locks.
    """
    locks = {cell: builder.locks.current(cell) for chosen in cells for cell in chosen.lineage}
    (bucket := open_bucket(to)).require_usable()
    if builder.cache.remotes.vendor == to:
        # Don't read from the destination: it can't be the source for its own missing or damaged files.
        builder.cache.remotes = replace(builder.cache.remotes, vendor=None)
    with builder.cache.in_use():
        wanted = downloads(all_pins(), Fetcher(builder.cache, builder.reporter))
        for cell, lock in locks.items():
            wanted |= downloads(_own_inputs(cell, lock), builder.prepare(cell, lock).provider.fetcher)
            wanted |= commits(cell, lock, builder.cache) | base_files(cell, lock, builder.cache)
            if not cell.is_reproducible:
                builder.reporter.warn(f"{cell.name} has a step that uses the network; its downloads are not vendored")
        return copy_inputs(wanted, bucket, builder.cache, builder.reporter)


def copy_inputs(wanted: Downloads, bucket: Bucket, cache: Cache, reporter: Reporter) -> Vendored:
    pool = ThreadPoolExecutor(_AT_ONCE)
    try:
        with reporter.task(f"copy {len(wanted)} inputs"):
            copied = list(filter(None, pool.map(lambda key: vendor_input(bucket, key, wanted[key], cache), wanted)))
    finally:
        pool.shutdown(cancel_futures=True)
    return Vendored(len(wanted), len(copied), sum(stored.size for stored in copied))


def _own_inputs(cell: Cell, lock: Lock) -> list[Input]:
    """Return the pins that building the cell downloads.

    A package in a layer inherited from the parent counts only if the build needs that layer to make another.
    """
    if not cell.inherits_layers:
        return lock.inputs
    recipes = list(plan(cell, lock, read_local_inputs(cell, lock)))
    for recipe in recipes:
        recipes += (lower for lower in recipe.beneath if lower not in recipes)
    return [pin for recipe in recipes for pin in recipe.inputs]


def downloads(inputs: Iterable[Input], fetcher: Fetcher) -> Downloads:
    return {pin.sha256: partial(fetcher.get, pin) for pin in inputs}


def commits(cell: Cell, lock: Lock, cache: Cache) -> Downloads:
    return {
        f"git-{source.commit}": partial(commit_archive, repository, source.commit, cache)
        for source in lock.sources
        if source.commit and (repository := source_of(cell, source)[1].git)
    }


def base_files(cell: Cell, lock: Lock, cache: Cache) -> Downloads:
    if ancestor := cell.published_ancestor:
        return remote_image(ancestor[0], registry_client(cache)).files(ancestor[1].digest)
    if not (lock.base and (reference := base_reference(cell))):
        return {}
    return remote_image(reference, registry_client(cache)).files(lock.base.digest)
