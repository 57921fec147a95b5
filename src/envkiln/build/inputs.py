"""Tells whether a cell would build differently, without building it."""

from envkiln.build.config import image_config
from envkiln.hashing import fingerprint
from envkiln.lock.model import Lock
from envkiln.plan.plan import plan
from envkiln.spec.cell import Cell


def inputs_hash(cell: Cell, lock: Lock) -> str:
    """Of all that decides a reproducible cell's digest: the layers' recipes, and the settings beside them.
    A base image is not fetched for it, since the lock has its digest."""
    recipes = [recipe.key for recipe in plan(cell, lock)]
    return fingerprint(lock.base, recipes, cell.spec.compression, image_config(cell, None, (), {}))
