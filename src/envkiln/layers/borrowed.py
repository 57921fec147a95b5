"""The layers that one build takes from registries, and which of its other layers rest on those."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from envkiln.image.loan import Loan
from envkiln.layers.cached import CachedLayer
from envkiln.plan.recipes import BaseLayer, FilesLayer, OwnFiles, ProjectPart, Recipe, StandInBuild

LendByKey = Callable[[Sequence[str]], Mapping[str, CachedLayer]]
"""Returns the layers that a registry has for these keys, and downloads none."""


@dataclass(frozen=True)
class BorrowedLayers:
    lend: LendByKey | None
    key_of: Callable[[Recipe], str]
    _layers: dict[str, CachedLayer] = field(default_factory=dict)
    _loans: dict[Recipe, tuple[Loan, ...]] = field(default_factory=dict)

    def get(self, recipe: Recipe) -> CachedLayer | None:
        return self._layers.get(self.key_of(recipe)) if self._layers else None

    def borrow(self, recipes: Sequence[Recipe]) -> bool:
        """Return whether a registry had any of them."""
        recipes = [recipe for recipe in recipes if recipe.is_reproducible]
        if not self.lend or all(map(_is_quicker_to_make, recipes)):
            return False
        offered = self.lend([self.key_of(recipe) for recipe in recipes])
        # An image shows what it rests on only by its layers, and it has no empty ones.
        lenders = {loan.repository for one in offered.values() if not one.notes.is_empty for loan in one.blob.loans}
        self._layers.update({key: one for key, one in offered.items() if one.blob.loans[0].repository in lenders})
        self._loans.clear()
        return bool(lenders)

    def loans_under(self, recipe: Recipe) -> tuple[Loan, ...]:
        """Return a loan of each repository on whose word the recipe's layer rests."""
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
    """Return the name under which a registry keeps its result. With that, an edited module needs no build tools."""
    return f"stand-ins-{recipe.key}"


def _is_quicker_to_make(recipe: Recipe) -> bool:
    """If the cache lacks only such layers, as after an edit, asking a registry would take longer than making them."""
    return isinstance(recipe, OwnFiles | ProjectPart | FilesLayer) and not recipe.holds_bulk_data
