"""The features, fleet and needs files beside a matrix. Each is read once, when a cell first needs it."""

from functools import cached_property
from pathlib import Path
from typing import Any

from envkiln.base.file_memory import FileMemory
from envkiln.model.editions import editions
from envkiln.spec.features import Features
from envkiln.spec.fleet import Fleet, Runtime, fleet_beside, fleet_runtimes
from envkiln.spec.imported.user_files import UserFiles
from envkiln.spec.needs import Needs, needs_beside


class MatrixFolder:
    def __init__(self, matrix: Path, file_memory: FileMemory | None = None) -> None:
        self.matrix, self.user_files, self.file_memory = matrix, UserFiles(), file_memory or FileMemory()

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle only the matrix's path.

        The caches are keyed by object identity, so a copy must read the files again.
        """
        return MatrixFolder, (self.matrix,)

    @cached_property
    def features(self) -> dict[int, Features]:
        """Return the available features for each edition: those that it ships, and the user's own."""
        own = self.matrix.parent / "features"
        return {number: Features(*edition.paths("features"), own) for number, edition in editions().items()}

    @cached_property
    def fleet(self) -> Fleet | None:
        return fleet_beside(self.matrix)

    @cached_property
    def runtimes(self) -> list[Runtime]:
        return fleet_runtimes(self.matrix)

    @cached_property
    def needs(self) -> Needs:
        return needs_beside(self.matrix)
