"""Finds what a snippet for the user's own machine needs: a locally built image, and mounts of the working tree."""

import os
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from envkiln.base.errors import InputError, shown
from envkiln.base.platforms import host_platform
from envkiln.base.progress import Reporter
from envkiln.build.status import BuiltImages, in_layout
from envkiln.image.layout import DEFAULT_LAYOUT, Layout
from envkiln.image.run_settings import run_settings
from envkiln.lock.locks import Locks, open_matrix
from envkiln.ship.snippets.parts.workload import MountedTree, PublishedCell, Workload
from envkiln.ship.snippets.published import PublishedCells
from envkiln.ship.snippets.tree_mounts import mounts_of_the_tree
from envkiln.spec.cell import Cell
from envkiln.spec.matrix import Matrix
from envkiln.spec.select import Selection
from envkiln.store.cache import Cache


@dataclass(frozen=True)
class Laptop:
    published: PublishedCells
    layout: Layout

    def cells(self, patterns: Sequence[str], *, only_built: bool) -> list[PublishedCell]:
        """Return the named cells' published images, or their locally built ones if none of them is published.

        With `only_built`, always return the locally built ones.
        """
        if only_built and self.published.is_asked_for:
            raise InputError(
                "--local uses the locally built image, not a published one", hint="leave out --release and --registry"
            )
        if not only_built and (self.published.is_asked_for or not self._has_matrix or self.published.has(patterns)):
            return self.published.named(patterns)
        chosen = self._one_platform(self._project[0].select(Selection(patterns, platform=self.published.platform)))
        if not (built := list(filter(None, map(self._built, chosen)))):
            commands = f"`{self._command('build', chosen[0])}`, then `{self._loading(chosen[0])}`"
            raise chosen[0].error("is not built" if only_built else "is not built or published", hint=f"run {commands}")
        return built

    def with_working_tree(self, workload: Workload) -> Workload:
        chosen, name = workload.cell, workload.cell.name
        named = [cell for cell in self._project[0].cells if cell.name == name] if self._has_matrix else []
        if not (cells := self._one_platform([cell for cell in named if cell.platform.name in chosen.platforms])):
            return workload
        cell = cells[0]
        lock, built = self._project[1].read(cell), in_layout(self.layout, cell)
        if built and built.digest not in chosen.digests:
            workload.warnings.append(
                f"this runs the published {name}; add --local to run your local build, which differs"
            )
        elif built and chosen.loading and not self._images.agrees_with_its_records(cell, built):
            workload.warnings.append(f"{name} has changed since it was built; run `{self._command('build', cell)}`")
        elif lock and chosen.lock and chosen.lock.platform == lock.platform and chosen.lock.inputs != lock.inputs:
            workload.warnings.append(f"the published {name} has other packages than the working tree's lock")
        mounts = mounts_of_the_tree(cell, lock, built, workload.warnings) if (lock := lock or chosen.lock) else ()
        return replace(workload, tree=MountedTree(os.path.relpath(self.published.matrix), mounts))

    @property
    def _has_matrix(self) -> bool:
        return self.published.matrix.exists()

    @cached_property
    def _project(self) -> tuple[Matrix, Locks]:
        return open_matrix(self.published.matrix)

    @property
    def _images(self) -> BuiltImages:
        return BuiltImages(self.layout, self._project[1], Cache(), Reporter())

    def _built(self, cell: Cell) -> PublishedCell | None:
        if not (image := in_layout(self.layout, cell)):
            return None
        settings, loading = run_settings(image), self._loading(cell)
        return PublishedCell(
            cell.name, cell.cuda, cell.name, (image.platform,), None, settings, (image.digest,), loading
        )

    def _loading(self, cell: Cell) -> str:
        return f"{self._command('export', cell)} --load docker"

    def _command(self, verb: str, cell: Cell) -> str:
        matrix, layout = self.published.matrix, self.layout.path
        words = ["envkiln", verb, cell.name]
        words += [] if matrix == Path("environments/matrix.yaml") else ["-f", shown(matrix)]
        words += [] if layout == DEFAULT_LAYOUT else ["--layout", shown(layout)]
        return shlex.join(words + (["--platform", self.published.platform] if self.published.platform else []))

    @staticmethod
    def _one_platform(cells: Sequence[Cell]) -> list[Cell]:
        """Return one cell for each name, preferring this host's architecture, as `export --load` does."""
        ordered = sorted(cells, key=lambda cell: (cell.name, cell.platform == host_platform()))
        return list({cell.name: cell for cell in ordered}.values())
