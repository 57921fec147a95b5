"""Estimates an image's layers without a build, and the bytes to push and pull when they change."""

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
"""The ratio of a gzip layer's size to the size of its package files, which are compressed harder.

The ratios were measured.
"""


class LayerEstimate(NamedTuple):
    identity: str
    """The layer's digest if it has been built, or else a hash of its inputs."""
    size: int | None
    """The compressed size in bytes, or None if it is unknown until a build."""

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
    """The number of layers whose size is unknown, and so is not counted in `size`."""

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
    """Estimate an image's layers from its lock alone, for when there is no spec to make a plan from."""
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
    """Return what must be pushed to a registry that has the `held` images. A registry stores each layer once."""
    present = {layer.identity for image in held for layer in image}
    return _total({layer for image in images for layer in image if layer.identity not in present})


def to_pull(images: Iterable[Estimates], held: Iterable[Estimates]) -> Transfer:
    """Return what a node that has the `held` images must pull.

    A node stores a layer together with the layers below it, so it pulls everything from the first changed layer up.
    """
    present = {chain for image in held for chain in _chains(image)}
    wanted = {chain: layer for image in images for chain, layer in zip(_chains(image), image, strict=True)}
    return _total([layer for chain, layer in wanted.items() if chain not in present])


def _chains(image: Estimates) -> Iterator[tuple[str, ...]]:
    return accumulate((layer.identity,) for layer in image)


def _total(layers: Collection[LayerEstimate]) -> Transfer:
    sizes = [layer.size for layer in layers if layer.size is not None]
    return Transfer(sum(sizes), len(layers), all(layer.is_built for layer in layers), len(layers) - len(sizes))


def _base(lock: Lock) -> list[LayerEstimate]:
    """Return the base image as one layer of unknown size.

    This serves when the base is not cached, to avoid a download.
    """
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
