"""Provides the layer or the unpacked root file system for a recipe, making only what the cache lacks.

The function that makes a layer asks for the layers that it depends on. The cache lets one thread or process make an
entry while the others wait. So there is no scheduler, and builds that share a cache share their work.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from envkiln.base.archives.entry import BadArchive, Tree
from envkiln.base.archives.spool import Spool
from envkiln.base.archives.untar import read_tar
from envkiln.base.errors import EnvkilnError, Stopped
from envkiln.base.hashing import fingerprint
from envkiln.base.log import log
from envkiln.base.platforms import Platform
from envkiln.base.progress import Reporter
from envkiln.image.loan import Loan, on_trust, told
from envkiln.image.oci import Blob
from envkiln.image.unpacked import DamagedLayer, Entries, Root, Unpacked, root_of, unpack, unpack_blob
from envkiln.layers.borrowed import BorrowedLayers, LendByKey, stand_in_name
from envkiln.layers.cached import CachedLayer, LayerNotes, read_layer
from envkiln.layers.codecs import codec_for
from envkiln.layers.cores import Cores
from envkiln.layers.job import Job, Watchers
from envkiln.layers.make import files_for, make_layer
from envkiln.layers.outline import outline_name, outline_text, parse_outline
from envkiln.layers.sharing import download_layer, upload_layer
from envkiln.layers.urgency import ends_a_chain, give_way, most_urgent_first
from envkiln.plan.recipes import (
    BaseLayer,
    OwnFiles,
    Recipe,
    RunStep,
    SdistLayer,
    SourceBuild,
    Stack,
    StandInBuild,
    StateForAnyUid,
)
from envkiln.sandbox.choice import require_a_sandbox
from envkiln.store.cache import Cache
from envkiln.store.fetch.fetcher import Fetcher
from envkiln.store.shared_cache import SharedCache

_MOST_LAYERS_AT_ONCE = 8
_DOWNLOADS_AT_ONCE = 4


@dataclass
class LayerProvider:
    cache: Cache
    fetcher: Fetcher
    reporter: Reporter
    platform: Platform
    compression: str
    jobs: int
    shared: SharedCache | None = None
    fetched: Callable[[Blob], Blob] = lambda blob: blob
    """A function that downloads a layer from a registry or a parent image, unless it is already on this host."""
    watchers: Watchers = field(default_factory=Watchers)
    lend: LendByKey | None = None
    name: str = ""
    """The name under which the build's progress is shown."""
    made: set[str] = field(default_factory=set)
    """The keys of the recipes whose layers no cache had."""
    withheld: dict[str, CachedLayer] | None = field(default_factory=dict)
    """The user's own layers by key, kept from the shared cache until the gate passes. If None, none are kept back."""

    def __post_init__(self) -> None:
        self.cores, self._at_once = Cores(self.jobs), min(self.jobs + 2, _MOST_LAYERS_AT_ONCE)
        self._borrowed = BorrowedLayers(self.lend, self.key_of)

    @property
    def stop(self) -> threading.Event:
        """Return the event that is set when any part of the build fails, so that the other parts give up."""
        return self.fetcher.stop

    def layers(self, recipes: Stack) -> list[CachedLayer]:
        lacking = self.lacking(recipes)
        for recipe in recipes:
            log.debug("%s (%.12s) %s", recipe.label, recipe.key, "must be made" if recipe in lacking else "is cached")
        if lacking:
            self._make_all(lacking)
        layers = [self.layer(recipe) for recipe in recipes]
        if self.shared:
            with ThreadPoolExecutor(_DOWNLOADS_AT_ONCE) as pool:
                list(pool.map(self._share, recipes, layers))
        return layers

    def share_withheld(self) -> None:
        if self.shared and self.withheld:
            with ThreadPoolExecutor(_DOWNLOADS_AT_ONCE) as pool:
                list(pool.map(partial(upload_layer, self.shared), self.withheld, self.withheld.values()))

    def lacking(self, recipes: Stack) -> list[Recipe]:
        """Return the recipes whose layers must be made, after taking what a registry or the shared cache has."""
        missing = [recipe for recipe in recipes if not self.cached(recipe)]
        if self._borrowed.borrow(missing):
            missing = [recipe for recipe in missing if not self.cached(recipe)]
        if not (missing and self.shared):
            return missing
        with ThreadPoolExecutor(_DOWNLOADS_AT_ONCE) as pool:
            shared = list(pool.map(self._from_shared, missing))
        return [recipe for recipe, layer in zip(missing, shared, strict=True) if not layer]

    def cached(self, recipe: Recipe) -> CachedLayer | None:
        if isinstance(recipe, BaseLayer):
            return CachedLayer(recipe.blob, LayerNotes())
        if borrowed := self._borrowed.get(recipe):
            return borrowed
        places = dict.fromkeys([key := self.key_of(recipe), on_trust(key, self.loans_under(recipe))])
        if not (key := next((place for place in places if self.cache.find("layers", place)), "")):
            return None
        if not (folder := self.cache.intact("layers", key, read_layer)):
            self.reporter.warn(f"the cached layer of {recipe.label} is damaged; making it again")
        return read_layer(folder) if folder else None

    def layer(self, recipe: Recipe) -> CachedLayer:
        def make(folder: Path) -> None:
            with self._job(recipe) as job:
                make_layer(job, self.compression, folder, self.watchers)
            self.made.add(recipe.key)

        if layer := self.cached(recipe) or self._from_shared(recipe):
            return layer
        place = on_trust(self.key_of(recipe), self.loans_under(recipe))
        if layer := read_layer(self.cache.ensure("layers", place, make)):
            if not layer.notes.is_empty and recipe.ships and recipe.holds_only_packages:
                self.watchers.layer_made(layer.blob)
            self._share(recipe, layer)
            return layer
        raise EnvkilnError(f"the layer of {recipe.label} was damaged as it was written", hint="check the cache's disk")

    def unpacked(self, recipe: Recipe) -> Unpacked:
        @contextmanager
        def read() -> Iterator[Entries]:
            with self._job(recipe) as job:
                tar = told(loans, stand_in_name(recipe)) if isinstance(recipe, StandInBuild) else None
                yield (read_tar(job.spool.add([tar])) if tar else files_for(job).tree).items()

        if not recipe.ships:
            return unpack(self.cache, on_trust(recipe.key, loans := self.loans_under(recipe)), read)
        if (layer := self.layer(recipe)).notes.is_empty:
            # An empty layer is left out of images, so no registry has its blob.
            return unpack(self.cache, "empty", lambda: nullcontext(()))
        try:
            return unpack_blob(self.cache, self.fetched(layer.blob))
        except DamagedLayer:
            # The cache's quick check of size and date missed this damage, so we discard the entry.
            if (folder := layer.blob.path.parent).parent == self.cache.entry("layers", ""):
                self.cache.discard(folder)
            raise

    def outline(self, recipe: Recipe) -> Tree:
        """Return a layer's folders, links and whiteouts, which is much quicker than reading all its files."""
        if (layer := self.layer(recipe)).notes.is_empty:
            return {}
        if not self.cache.find("notes", name := outline_name(layer.blob)) and (text := told(layer.blob.loans, name)):
            return parse_outline(text)
        note = self.cache.ensure("notes", name, lambda to: to.write_text(outline_text(self.unpacked(recipe).tree)))
        return parse_outline(note.read_bytes())

    def root(self, recipes: Sequence[Recipe]) -> Root:
        with ThreadPoolExecutor(self._at_once) as pool:
            return root_of(self.cache, list(pool.map(self.unpacked, recipes)))

    def key_of(self, recipe: Recipe) -> str:
        codec = codec_for(recipe, self.compression)
        return fingerprint(recipe.key, self.compression, *recipe.hard_links, *codec.key_parts)

    def loans_under(self, recipe: Recipe) -> tuple[Loan, ...]:
        return self._borrowed.loans_under(recipe)

    @contextmanager
    def _job(self, recipe: Recipe) -> Iterator[Job]:
        if self.stop.is_set():
            raise Stopped
        with self.reporter.task(recipe.label), self.cache.scratch() as scratch, Spool(scratch) as spool:
            try:
                yield Job(
                    recipe, self, self.fetcher, self.cache, self.reporter, self.cores, self.platform, scratch, spool
                )
            except BadArchive as error:
                raise EnvkilnError(f"{recipe.label} {error}", hint="change what puts it there") from None

    def _from_shared(self, recipe: Recipe) -> CachedLayer | None:
        if self.shared and recipe.is_reproducible:
            return download_layer(self.shared, self.key_of(recipe), self.cache, self.reporter, recipe.label)
        return None

    def _share(self, recipe: Recipe, layer: CachedLayer) -> None:
        if not self.shared or not recipe.is_reproducible or isinstance(recipe, BaseLayer):
            return
        # A layer made on top of a registry's layers is not shared, since other users may not trust that registry.
        if self.loans_under(recipe):
            return
        if recipe.holds_only_packages or self.withheld is None:
            upload_layer(self.shared, self.key_of(recipe), layer)
        else:
            self.withheld[self.key_of(recipe)] = layer

    def _make_all(self, recipes: Sequence[Recipe]) -> None:
        if any(recipe.runs_code for recipe in recipes):
            # A host with no sandbox is told before anything is downloaded.
            require_a_sandbox(self.cache)
        # A patch that doesn't apply is worth knowing before gigabytes are fetched.
        for recipe in recipes:
            for part in recipe.parts if isinstance(recipe, SdistLayer) else [recipe]:
                if isinstance(part, SourceBuild):
                    self.unpacked(part.code)
        ordered = most_urgent_first(recipes)
        total_bytes = sum(map(_input_bytes, recipes))
        runs_user_code = any(isinstance(recipe, SourceBuild | RunStep) for recipe in recipes)

        def make(recipe: Recipe) -> None:
            self.layer(recipe)
            advance(_input_bytes(recipe))

        with (
            self.reporter.making_layers(self.name, len(recipes), total_bytes, runs_user_code=runs_user_code) as advance,
            ThreadPoolExecutor(_DOWNLOADS_AT_ONCE) as downloads,
            ThreadPoolExecutor(self._at_once) as chains,
            ThreadPoolExecutor(
                self._at_once, initializer=give_way if any(map(ends_a_chain, ordered)) else None
            ) as makers,
        ):
            work: list[Future[Any]] = [
                downloads.submit(self.fetcher.get, pin) for recipe in ordered for pin in recipe.inputs
            ]
            # The generated state needs these borrowed layers last. Fetching them now keeps it from waiting then.
            settings = (lower for one in ordered if isinstance(one, StateForAnyUid) for lower in one.settings)
            work += [makers.submit(self.unpacked, lower) for lower in settings if self._borrowed.get(lower)]
            work += [(chains if ends_a_chain(one) else makers).submit(make, one) for one in ordered]
            try:
                for finished in wait(work, return_when=FIRST_EXCEPTION).done:
                    finished.result()
            except BaseException:
                self.stop.set()
                for future in work:
                    future.cancel()
                raise


def _input_bytes(recipe: Recipe) -> int:
    own = sum(entry.size for entry in recipe.tree.values()) if isinstance(recipe, OwnFiles) else 0
    return own + sum(pin.size or 0 for pin in recipe.inputs)
