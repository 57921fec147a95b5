"""Chooses cells by name, glob and axis."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from envkiln.base.errors import InputError, Origin, suggest
from envkiln.base.globs import names_cell
from envkiln.base.versions import series
from envkiln.spec.cell import Cell
from envkiln.spec.language.model import ABSENT


@dataclass(frozen=True)
class Selection:
    """A filter for cells.

    A cell must match any one of the names and all of the axes. An empty filter matches all cells.
    """

    names: Sequence[str] = ()
    """Cells, environments, or globs of either."""
    cuda: str | None = None
    """A version, or "none" for CPU cells."""
    framework: str | None = None
    platform: str | None = None

    def among(self, cells: Sequence[Cell], file: Path) -> list[Cell]:
        chosen = self._named(cells, file)
        filters: list[tuple[str, str | None, Callable[[Cell], Iterable[str]]]] = [
            (
                "CUDA",
                series(self.cuda) if self.cuda and "." in self.cuda else self.cuda,
                lambda cell: [cell.cuda or ABSENT],
            ),
            ("framework", self.framework, lambda cell: cell.frameworks or [ABSENT]),
            ("platform", self.platform, lambda cell: [cell.platform.name]),
        ]
        for axis, wanted, values_of in filters:
            if wanted is None:
                continue
            matching = [cell for cell in chosen if wanted in values_of(cell)]
            if not matching:
                offered = sorted({value for cell in chosen for value in values_of(cell)})
                scope = "the matrix" if len(chosen) == len(cells) else "the chosen cells"
                hint = f"choose from {', '.join(offered)}, or add it to the matrix"
                origin = chosen[0].environment.origin
                raise InputError(f"{axis} {wanted} is not in {scope}", hint=hint, origin=origin)
            chosen = matching
        return chosen

    def _named(self, cells: Sequence[Cell], file: Path) -> list[Cell]:
        for pattern in self.names:
            if not any(names_cell(pattern, cell.name) for cell in cells):
                hint = suggest(pattern, {name for cell in cells for name in (cell.name, cell.environment)})
                raise InputError(f"no cell matches '{pattern}'", hint=hint, origin=Origin(file))
        return [cell for cell in cells if not self.names or any(names_cell(name, cell.name) for name in self.names)]
