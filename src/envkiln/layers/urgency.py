"""Orders a build's work so that its longest chain runs first, and the rest fills the cores that it leaves idle."""

import os
from collections.abc import Sequence
from contextlib import suppress

from envkiln.plan.recipes import InstalledDebs, PackageLayer, Recipe, SdistLayer, SourceBuild

_NICENESS = 10


def ends_a_chain(recipe: Recipe) -> bool:
    """Return whether making the layer takes a long series of steps on few cores. Such a layer is started first."""
    return isinstance(recipe, InstalledDebs | SourceBuild | SdistLayer)


def most_urgent_first(recipes: Sequence[Recipe]) -> list[Recipe]:
    """Debian comes first, then the packages that a compiler waits for, and then the others, the largest first."""
    awaited = {layer for recipe in recipes if isinstance(recipe, SourceBuild) for layer in recipe.packages}

    def rank(recipe: Recipe) -> tuple[int, int]:
        if isinstance(recipe, InstalledDebs):
            return 0, len(recipe.below)
        if isinstance(recipe, PackageLayer):
            return 1 if recipe in awaited else 2, -sum(package.size or 0 for package in recipe.packages)
        return 3, 0

    return sorted(recipes, key=rank)


def give_way() -> None:
    """Let dpkg and compilers have the cores before this thread. On Linux, each thread has a niceness of its own."""
    with suppress(PermissionError):
        os.nice(_NICENESS)
