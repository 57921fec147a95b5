"""Builds one cell from its lock."""

from dataclasses import dataclass, replace
from typing import Any, Self

from envkiln.build.config import image_config
from envkiln.build.conflicts import Conflict, conflicts_among
from envkiln.cache.shared import SharedCache
from envkiln.cache.store import Cache
from envkiln.fetch.inputs import fetcher_for
from envkiln.layers.kiln import Kiln, default_jobs
from envkiln.lock.model import Lock
from envkiln.oci.image import Image
from envkiln.plan.plan import plan
from envkiln.progress import Reporter
from envkiln.spec.cell import Cell


@dataclass(frozen=True)
class BuiltImage:
    cell: Cell
    lock: Lock
    image: Image
    labels: tuple[str, ...]
    """What each layer holds."""
    reused: tuple[bool, ...]
    """Whether each layer came from the cache."""
    conflicts: tuple[Conflict, ...]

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


def base_image(cell: Cell, lock: Lock, cache: Cache) -> Image | None:
    if not (cell.spec.base and lock.base):
        return None
    from envkiln.fetch.registry import read_image

    return read_image(cell.spec.base, cell.platform.name, cache, lock.base.digest)


def kiln_for(
    cell: Cell, lock: Lock, cache: Cache, reporter: Reporter, jobs: int | None = None, shared: SharedCache | None = None
) -> Kiln:
    fetcher = fetcher_for(cell, cache, reporter, lock.date)
    fetcher.base = base_image(cell, lock, cache)
    return Kiln(cache, fetcher, reporter, cell.platform, cell.spec.compression, jobs or default_jobs(), shared)


def assemble(cell: Cell, lock: Lock, kiln: Kiln) -> BuiltImage:
    base = kiln.fetcher.base
    recipes = plan(cell, lock, base)
    made = kiln.layers(recipes)
    activated = {name: value for layer in made for name, value in layer.notes.env.items()}
    layers = [(recipe, layer) for recipe, layer in zip(recipes, made, strict=True) if not layer.notes.is_empty]
    return BuiltImage(
        cell=cell,
        lock=lock,
        image=Image(image_config(cell, base, layers, activated), tuple(layer.blob for _, layer in layers)),
        labels=tuple(recipe.label for recipe, _ in layers),
        reused=tuple(recipe.key not in kiln.made for recipe, _ in layers),
        conflicts=tuple(conflicts_among(made, kiln.cache)),
    )
