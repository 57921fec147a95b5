"""Builds one cell from its lock."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import Any, Self

from envkiln.base.platforms import default_jobs
from envkiln.base.progress import Reporter
from envkiln.base.threads import side_by_side
from envkiln.build.config import image_config
from envkiln.build.conflicts import Conflict, conflicts_among
from envkiln.build.inherited import InheritedLayers
from envkiln.build.libraries import require_pinned_libraries
from envkiln.build.listing import ListedLayer, Listing
from envkiln.image.loan import on_trust
from envkiln.image.oci import Blob, Image
from envkiln.image.pull import remote_image
from envkiln.image.unpacked import image_root
from envkiln.layers.borrowed import stand_in_name
from envkiln.layers.cached import CachedLayer
from envkiln.layers.job import Watchers
from envkiln.layers.provider import LayerProvider
from envkiln.model.lock import Lock
from envkiln.plan.plan import plan
from envkiln.plan.recipes import BaseLayer, PackageLayer, ProjectPart, SdistLayer, SourceBuild, Stack
from envkiln.spec.cell import Cell
from envkiln.spec.compression import compression_of
from envkiln.spec.local_inputs import LocalInputs, read_local_inputs
from envkiln.store.cache import Cache
from envkiln.store.fetch.base_reference import base_reference
from envkiln.store.fetch.fetcher import fetcher_for
from envkiln.store.shared_cache import SharedCache
from envkiln.tools import registry_client

Lend = Callable[[Cell, Sequence[str]], Mapping[str, CachedLayer]]
"""A function that returns the layers which a cell may reuse from a registry, looked up by recipe key or digest."""
_DOWNLOADS_AT_ONCE = 4


@dataclass(frozen=True)
class BuiltImage:
    cell: Cell
    lock: Lock
    image: Image
    labels: tuple[str, ...]
    """A description of each layer's contents."""
    reused: tuple[bool, ...]
    """Whether each layer came from the cache."""
    conflicts: tuple[Conflict, ...]
    read: tuple[str, ...]
    """The user's files and folders that the build read, for this cell and for the cells that it extends."""
    package_layers: frozenset[str]
    """The digests of the layers that contain only pinned packages, and therefore none of the user's secrets."""
    listing: Listing

    def as_reused(self) -> Self:
        return replace(self, reused=(True,) * len(self.reused))

    def as_json(self) -> dict[str, Any]:
        layers = [
            {"digest": blob.digest, "size": blob.size, "reused": reused, "holds": label}
            for blob, reused, label in zip(self.image.layers, self.reused, self.labels, strict=True)
        ]
        return self.cell.as_json() | {
            "digest": self.image.digest,
            "size": self.image.size,
            "layers": layers,
            "conflicts": [conflict._asdict() for conflict in self.conflicts],
        }


@dataclass
class CellBuild:
    """The build of one cell from its lock. Each step runs when its result is first needed."""

    cell: Cell
    lock: Lock
    cache: Cache
    reporter: Reporter
    jobs: int | None = None
    shared: SharedCache | None = None
    watchers: Callable[[Cell], Watchers] = lambda _: Watchers()
    lend: Lend | None = None
    position: str = ""
    """Text that follows the cell's name in the progress line, such as " (cell 2 of 9)"."""

    @cached_property
    def local(self) -> LocalInputs:
        return read_local_inputs(self.cell, self.lock)

    @cached_property
    def parent(self) -> "CellBuild | None":
        """The build of the cell that this cell extends, or None."""
        cell, parent = self.cell.parent_cell, self.cell.parent
        return replace(self, cell=cell, lock=parent.lock) if cell and parent else None

    @cached_property
    def base(self) -> Image | None:
        if self._built_parent:
            return self._built_parent.image
        if ancestor := self.cell.published_ancestor:
            return self._with_loans(self._inherited.remote.outline(ancestor[1].digest))
        if not (self.lock.base and (reference := base_reference(self.cell))):
            return None
        remote = remote_image(reference, registry_client(self.cache))
        if not self.lend or not (image := self._with_loans(remote.outline(self.lock.base.digest))).loans:
            return remote.pull(self.lock.base.digest)
        layers = side_by_side(lambda one: one if one.loan else remote.fetched(one), image.layers, _DOWNLOADS_AT_ONCE)
        return replace(image, layers=tuple(layers))

    @cached_property
    def recipes(self) -> Stack:
        return plan(self.cell, self.lock, self.local, self.base)

    @cached_property
    def provider(self) -> LayerProvider:
        require_pinned_libraries()
        cell, fetcher = self.cell, fetcher_for(self.cell, self.cache, self.reporter, self.lock)
        fetcher.base_archives = cache(self._base_archives)
        jobs = self.jobs or default_jobs()
        return LayerProvider(
            self.cache,
            fetcher,
            self.reporter,
            cell.platform,
            compression_of(cell, self.lock),
            jobs,
            self.shared,
            self._inherited.fetched,
            self.watchers(cell),
            partial(self.lend, cell) if self.lend else None,
            f"{cell.name}{self.position}",
        )

    def assemble(self) -> BuiltImage:
        made = self.provider.layers(self.recipes)
        activated = {name: value for layer in made for name, value in layer.notes.env.items()}
        layers = [(recipe, layer) for recipe, layer in zip(self.recipes, made, strict=True) if not layer.notes.is_empty]
        config = image_config(self.cell, self.lock, self.base, layers, activated)
        installed = [layer for recipe, layer in layers if isinstance(recipe, PackageLayer | SourceBuild | SdistLayer)]
        edited, parent = [layer for recipe, layer in layers if isinstance(recipe, ProjectPart)], self._built_parent
        image = Image(config, tuple(layer.blob for _, layer in layers))
        conflicts, note = conflicts_among(installed, edited, self.cache, image.loans)
        return BuiltImage(
            cell=self.cell,
            lock=self.lock,
            image=image,
            labels=tuple(recipe.label for recipe, _ in layers),
            reused=tuple(recipe.key not in self.provider.made for recipe, _ in layers),
            conflicts=tuple(conflicts),
            read=(*(path for one in self.local.copies for path in one.copy.watched), *(parent.read if parent else ())),
            package_layers=frozenset(layer.blob.digest for recipe, layer in layers if recipe.holds_only_packages)
            | (parent.package_layers if parent else frozenset()),
            listing=self._listing(made, note),
        )

    def share_withheld(self) -> None:
        """Upload the layers with the user's own files to the shared cache. Call this only after the gate has passed."""
        self.provider.share_withheld()
        if self.parent:
            self.parent.share_withheld()

    def _with_loans(self, image: Image) -> Image:
        """Return `image` with each layer that is missing on this host marked to be fetched from a registry that has it.

        The layers' digests are pinned, so only the registry's metadata about them has to be trusted.
        """
        absent = [layer.digest for layer in image.layers if not layer.path.exists()]
        offered = self.lend(self.cell, absent) if self.lend and absent else {}

        def borrowed(layer: Blob) -> Blob:
            return replace(layer, loan=offered[layer.digest].blob.loan) if layer.digest in offered else layer

        return replace(image, layers=tuple(map(borrowed, image.layers)))

    def _listing(self, made: Sequence[CachedLayer], conflicts: str) -> Listing:
        provider = self.provider
        layers = (
            ListedLayer(
                provider.key_of(recipe),
                layer.blob.described,
                vars(layer.notes),
                layer.blob.path.parent.name,
                recipe.holds_only_packages,
            )
            for recipe, layer in zip(self.recipes, made, strict=True)
            if recipe.is_reproducible and not isinstance(recipe, BaseLayer)
        )
        # Publish a placeholder build only if all of its files are in the image, since the gate checks no others.
        parts = (
            one for one in self.recipes if isinstance(one, ProjectPart) and not (one.replaced or self.cell.spec.slim)
        )
        builds = dict.fromkeys(part.stand_ins for part in parts)
        stand_ins = ((stand_in_name(one), on_trust(one.key, provider.loans_under(one))) for one in builds if one)
        # Include the parent's layers, because the parent cell may never be published itself.
        lower = self._built_parent.listing if self._built_parent else Listing()
        return Listing((*lower.layers, *layers), conflicts, (*lower.stand_ins, *stand_ins))

    @cached_property
    def _built_parent(self) -> BuiltImage | None:
        return self.parent.assemble() if self.parent else None

    @property
    def _inherited(self) -> InheritedLayers:
        return InheritedLayers(self.cell, self.cache)

    def _base_archives(self) -> list[str]:
        """Return the repository URLs in the base image's apt sources."""
        tree = image_root(self._inherited.whole(self.base), self.cache, self.reporter).tree if self.base else {}
        sources = (entry.read() for path, entry in sorted(tree.items()) if path.startswith("etc/apt/sources.list"))
        lines = b"\n".join(sources).decode(errors="replace")
        found = (re.findall(r"https?://\S+", line) for line in re.findall(r"^(?:deb\s|URIs:).*", lines, re.MULTILINE))
        return list(dict.fromkeys(url.rstrip("/") for urls in found for url in urls))
