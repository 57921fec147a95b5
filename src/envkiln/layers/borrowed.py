"""Tracks the layers that a build reuses ("borrows") from registries, and which of its other layers depend on them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from envkiln.image.loan import Loan
from envkiln.layers.cached import CachedLayer
from envkiln.plan.recipes import BaseLayer, FilesLayer, OwnFiles, ProjectPart, Recipe, StandInBuild

LendByKey = Callable[[Sequence[str]], Mapping[str, CachedLayer]]
"""A function that returns the layers which a registry has for the given keys, without downloading them."""


@dataclass(frozen=True)
class BorrowedLayers:
    lend: LendByKey | None
    key_of: Callable[[Recipe], str]
    _layers: dict[str, CachedLayer] = field(default_factory=dict)
    _loans: dict[Recipe, tuple[Loan, ...]] = field(default_factory=dict)

    def get(self, recipe: Recipe) -> CachedLayer | None:
        return self._layers.get(self.key_of(recipe)) if self._layers else None

    def borrow(self, recipes: Sequence[Recipe]) -> bool:
        """Look up `recipes` in the registries, and return whether any of their layers can be reused."""
        recipes = [recipe for recipe in recipes if recipe.is_reproducible]
        if not self.lend or all(map(_is_quicker_to_make, recipes)):
            return False
        offered = self.lend([self.key_of(recipe) for recipe in recipes])
        # An image reveals which repositories it trusts only through its layers, and it omits empty layers. So accept a
        # repository's layers only if at least one of them is not empty.
        lenders = {loan.repository for one in offered.values() if not one.notes.is_empty for loan in one.blob.loans}
        self._layers.update({key: one for key, one in offered.items() if one.blob.loans[0].repository in lenders})
        self._loans.clear()
        return bool(lenders)

    def loans_under(self, recipe: Recipe) -> tuple[Loan, ...]:
        """Return a `Loan` for each registry repository from which this layer, or one that it needs, was reused."""
        if self.lend and recipe not in self._loans:
            if isinstance(recipe, BaseLayer):
                loans = recipe.blob.loans
            elif borrowed := self.get(recipe):
                loans = borrowed.blob.loans
            else:
                loans = [loan for lower in recipe.beneath for loan in self.loans_under(lower)]
            self._loans[recipe] = tuple({loan.repository: loan for loan in loans}.values())
        return self._loans.get(recipe, ())


def stand_in_name(recipe: StandInBuild) -> str:
    """Return the name under which a registry stores a project's build with placeholder modules (`StandInBuild`).

    With that result, another machine can pack edited modules without fetching the build tools.
    """
    return f"stand-ins-{recipe.key}"


def _is_quicker_to_make(recipe: Recipe) -> bool:
    """Return whether making the layer is faster than asking a registry for it, as with small layers of edited files."""
    return isinstance(recipe, OwnFiles | ProjectPart | FilesLayer) and not recipe.holds_bulk_data
