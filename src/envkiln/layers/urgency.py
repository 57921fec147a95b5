"""Orders a build's layers so that the slowest sequential work starts first, and the rest uses the idle cores."""

import os
from collections.abc import Sequence
from contextlib import suppress

from envkiln.plan.recipes import InstalledDebs, PackageLayer, Recipe, SdistLayer, SourceBuild

_NICENESS = 10


def ends_a_chain(recipe: Recipe) -> bool:
    """Return whether the layer needs slow, mostly sequential work (dpkg or compiling), and so should start first."""
    return isinstance(recipe, InstalledDebs | SourceBuild | SdistLayer)


def most_urgent_first(recipes: Sequence[Recipe]) -> list[Recipe]:
    """Sort `recipes`: Debian first, then packages that a source build waits for, then other packages, largest first."""
    awaited = {layer for recipe in recipes if isinstance(recipe, SourceBuild) for layer in recipe.packages}

    def rank(recipe: Recipe) -> tuple[int, int]:
        if isinstance(recipe, InstalledDebs):
            return 0, len(recipe.below)
        if isinstance(recipe, PackageLayer):
            return 1 if recipe in awaited else 2, -sum(package.size or 0 for package in recipe.packages)
        return 3, 0

    return sorted(recipes, key=rank)


def give_way() -> None:
    """Lower this thread's priority, so that dpkg and compilers get the cores first.

    On Linux, niceness is per thread.
    """
    with suppress(PermissionError):
        os.nice(_NICENESS)
