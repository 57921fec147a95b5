"""Gives the layer or the root for a recipe, making only what the cache lacks.

Each maker asks for what it stands on, and the cache lets one thread or process make a thing while the
others wait. So there is no scheduler, and builds that share a cache share their work.
"""

import os
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from envkiln.archives.entry import Tree
from envkiln.cache.shared import SharedCache
from envkiln.cache.store import Cache
from envkiln.errors import EnvkilnError
from envkiln.fetch.inputs import Fetcher
from envkiln.hashing import fingerprint
from envkiln.layers.cores import Cores
from envkiln.layers.sharing import borrow, lend
from envkiln.layers.store import Layer, Notes, read_layer
from envkiln.plan.recipes import Built, Debian, Foreign, Merged, Packages, Recipe, Stack
from envkiln.platforms import Platform
from envkiln.progress import Reporter
from envkiln.sandbox.roots import Root, Unpacked, root_of, unpack, unpack_blob

_MOST_LAYERS_AT_ONCE = 8
_DOWNLOADS_AT_ONCE = 4


def default_jobs() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@dataclass
class Kiln:
    cache: Cache
    fetcher: Fetcher
    reporter: Reporter
    platform: Platform
    compression: str
    jobs: int
    shared: SharedCache | None = None
    made: set[str] = field(default_factory=set)
    """The keys of the recipes whose layers no cache had."""
    compiling: threading.Lock = field(default_factory=threading.Lock)
    """Held by a source build, which takes all cores."""

    def __post_init__(self) -> None:
        self.cores = Cores(self.jobs)

    @property
    def stop(self) -> threading.Event:
        """Set when any part of the build fails, so that the others give up."""
        return self.fetcher.stop

    def layers(self, recipes: Stack) -> list[Layer]:
        if lacking := self.lacking(recipes):
            self._make_all(lacking)
        layers = [self.layer(recipe) for recipe in recipes]
        if self.shared:
            with ThreadPoolExecutor(_DOWNLOADS_AT_ONCE) as pool:
                list(pool.map(self._lend, recipes, layers))
        return layers

    def lacking(self, recipes: Stack) -> list[Recipe]:
        """Those that must be made, after taking what the shared cache has."""
        missing = [recipe for recipe in recipes if not self.cached(recipe)]
        if not (missing and self.shared):
            return missing
        with ThreadPoolExecutor(_DOWNLOADS_AT_ONCE) as pool:
            borrowed = list(pool.map(self._borrowed, missing))
        return [recipe for recipe, layer in zip(missing, borrowed, strict=True) if not layer]

    def cached(self, recipe: Recipe) -> Layer | None:
        if isinstance(recipe, Foreign):
            return Layer(recipe.blob, Notes())
        folder = self.cache.find("layers", self.key_of(recipe))
        if folder and not (layer := read_layer(folder)):
            self.reporter.warn(f"the cached layer of {recipe.label} is damaged; making it again")
            self.cache.discard(folder)
        return layer if folder else None

    def layer(self, recipe: Recipe) -> Layer:
        def make(folder: Path) -> None:
            from envkiln.layers.make import make_layer

            make_layer(recipe, self, folder)
            self.made.add(recipe.key)

        if layer := self.cached(recipe) or self._borrowed(recipe):
            return layer
        if layer := read_layer(self.cache.ensure("layers", self.key_of(recipe), make)):
            self._lend(recipe, layer)
            return layer
        raise EnvkilnError(f"the layer of {recipe.label} was damaged as it was written", hint="check the cache's disk")

    def unpacked(self, recipe: Recipe) -> Unpacked:
        @contextmanager
        def read() -> Iterator[Tree]:
            from envkiln.layers.make import making

            with making(recipe, self) as made:
                yield made.tree

        return (
            unpack_blob(self.cache, self.layer(recipe).blob) if recipe.ships else unpack(self.cache, recipe.key, read)
        )

    def root(self, recipes: Sequence[Recipe]) -> Root:
        with ThreadPoolExecutor(self.jobs) as pool:
            return root_of(self.cache, list(pool.map(self.unpacked, recipes)))

    def key_of(self, recipe: Recipe) -> str:
        return fingerprint(recipe.key, self.compression)

    def _borrowed(self, recipe: Recipe) -> Layer | None:
        if self.shared and recipe.is_reproducible:
            return borrow(self.shared, self.key_of(recipe), self.cache, self.reporter, recipe.label)
        return None

    def _lend(self, recipe: Recipe, layer: Layer) -> None:
        if self.shared and recipe.is_reproducible and not isinstance(recipe, Foreign):
            lend(self.shared, self.key_of(recipe), layer)

    def _make_all(self, recipes: Sequence[Recipe]) -> None:
        # A patch that doesn't apply is worth knowing before gigabytes are fetched.
        for recipe in recipes:
            for part in recipe.parts if isinstance(recipe, Merged) else [recipe]:
                if isinstance(part, Built):
                    self.unpacked(part.code)
        ordered = sorted(recipes, key=_urgency)
        with (
            ThreadPoolExecutor(_DOWNLOADS_AT_ONCE) as downloads,
            ThreadPoolExecutor(min(self.jobs + 2, _MOST_LAYERS_AT_ONCE)) as makers,
        ):
            work: list[Future[Any]] = [
                downloads.submit(self.fetcher.get, each) for recipe in ordered for each in recipe.inputs
            ]
            work += [makers.submit(self.layer, recipe) for recipe in ordered]
            try:
                for finished in wait(work, return_when=FIRST_EXCEPTION).done:
                    finished.result()
            except BaseException:
                self.stop.set()
                for each in work:
                    each.cancel()
                raise


def _urgency(recipe: Recipe) -> tuple[int, int]:
    """Debian is a chain that can't use many cores; the largest packages take longest; the rest wait for those."""
    if isinstance(recipe, Debian):
        return 0, len(recipe.below)
    if isinstance(recipe, Packages):
        return 1, -sum(package.size or 0 for package in recipe.packages)
    return 2, 0
