"""An image's layers as far as they are known without a build, and the bytes that a change to them moves."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, NamedTuple

from envkiln.base.hashing import fingerprint
from envkiln.build.assemble import CellBuild
from envkiln.judge.diff.base_image import cached_base
from envkiln.model.editions import Tier
from envkiln.model.lock import Input, Lock
from envkiln.plan.grouping import grouped
from envkiln.plan.plan import plan
from envkiln.plan.recipes import FilesLayer, GeneratedState, MetadataOnlyLayer, OwnFiles, ProjectPart, Recipe
from envkiln.spec.compression import compression_of

_GROWTH = {".conda": 1.4, ".bz2": 1.15, ".deb": 1.5, ".whl": 1.05}
"""A gzip layer's size over that of its packages, which are compressed harder. docs/diff.md has the measurements."""


class LayerEstimate(NamedTuple):
    identity: str
    """Its digest if it has been built, or else a hash of what it is made from."""
    size: int | None
    """None if only a build can tell."""

    @property
    def is_built(self) -> bool:
        return self.identity.startswith("sha256:")


Estimates = tuple[LayerEstimate, ...]


@dataclass(frozen=True)
class Transfer:
    size: int
    layers: int
    is_exact: bool
    unsized: int
    """Of `layers`, those that `size` leaves out."""

    def as_json(self) -> dict[str, Any]:
        return {"bytes": self.size, "layers": self.layers, "exact": self.is_exact, "unsized_layers": self.unsized}


def planned_layers(build: CellBuild) -> Estimates:
    cell, lock = build.cell, build.lock
    base = cached_base(cell, lock, build.cache)
    layers = list(planned_layers(build.parent)) if build.parent else [] if base else _base(lock)
    for recipe in plan(cell, lock, build.local, base):
        if not (built := build.provider.cached(recipe)):
            layers.append(LayerEstimate(fingerprint(recipe.key, compression_of(cell, lock)), _estimate(recipe)))
        elif not built.notes.is_empty:
            layers.append(LayerEstimate(built.blob.digest, built.blob.size))
    return tuple(layers)


def locked_layers(lock: Lock) -> Estimates:
    """A sketch, for when there is no spec to plan with."""
    order = lock.rules.tiers.order
    tiers: list[tuple[Tier, Sequence[Input]]] = [("system", lock.debian)]
    tiers += (
        (place.tier, pins)
        for place, pins in grouped([*lock.conda, *lock.pypi], lock.rules.tiers.most_layers, lock.rules).items()
    )
    groups = [pins for _, pins in (tiers if _base(lock) else sorted(tiers, key=lambda tier: order.index(tier[0])))]
    groups += ([pin] for model in lock.all_models for pin in model.inputs)
    groups += ([pin] for pin in lock.all_downloads)
    packages = (LayerEstimate(fingerprint([pin.sha256 for pin in group]), _size_of(group)) for group in groups if group)
    return (*_base(lock), *packages, *(LayerEstimate(fingerprint(source), None) for source in lock.sources))


def to_push(images: Iterable[Estimates], held: Iterable[Estimates]) -> Transfer:
    """A registry keeps each layer once, wherever it comes in an image."""
    present = {layer.identity for image in held for layer in image}
    return _total({layer for image in images for layer in image if layer.identity not in present})


def to_pull(images: Iterable[Estimates], held: Iterable[Estimates]) -> Transfer:
    """A node keeps a layer together with all below it, so it pulls everything above the first that changed."""
    present = {chain for image in held for chain in _chains(image)}
    wanted = {chain: layer for image in images for chain, layer in zip(_chains(image), image, strict=True)}
    return _total([layer for chain, layer in wanted.items() if chain not in present])


def _chains(image: Estimates) -> Iterator[tuple[str, ...]]:
    return accumulate((layer.identity,) for layer in image)


def _total(layers: Collection[LayerEstimate]) -> Transfer:
    sizes = [layer.size for layer in layers if layer.size is not None]
    return Transfer(sum(sizes), len(layers), all(layer.is_built for layer in layers), len(layers) - len(sizes))


def _base(lock: Lock) -> list[LayerEstimate]:
    """A base that is not in the cache counts as one layer of unknown size, so that a comparison downloads nothing."""
    digest = (lock.extends and lock.extends.image) or (lock.base and lock.base.sha256)
    return [LayerEstimate(digest, None)] if digest else []


def _estimate(recipe: Recipe) -> int | None:
    if isinstance(recipe, ProjectPart) and not recipe.is_the_rest:
        return sum(recipe.whole.code.local[path].size for path, _ in recipe.files)
    if isinstance(recipe, FilesLayer | OwnFiles):
        return sum(entry.size for entry in recipe.tree.values())
    return 0 if isinstance(recipe, GeneratedState | MetadataOnlyLayer) else _size_of(recipe.inputs)


def _size_of(inputs: Sequence[Input]) -> int | None:
    sizes = [pin.size * _GROWTH.get(f".{pin.file.rpartition('.')[2]}", 1) for pin in inputs if pin.size]
    return round(sum(sizes)) if sizes else None
