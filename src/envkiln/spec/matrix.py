"""Expands a matrix file into its cells."""

import itertools
import math
from collections.abc import Iterable, Iterator
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from envkiln.base.beside import require_readable_names
from envkiln.base.errors import ErrorCollector, InputError, Origin, OverLimit, map_all
from envkiln.base.formatting import counted, listed
from envkiln.base.log import log
from envkiln.base.platforms import AMD64, PLATFORMS, host_platform
from envkiln.base.progress import Reporter
from envkiln.model.editions import editions, newest_edition
from envkiln.spec.cell import Cell, ParentCell
from envkiln.spec.fleet import Fleet
from envkiln.spec.imported.guess import guessed_axes
from envkiln.spec.language.conditions import matches
from envkiln.spec.language.document import Table, Text, parse_document, read_text
from envkiln.spec.language.fields import valid_part
from envkiln.spec.language.model import (
    ABSENT,
    AXES,
    FRAMEWORKS,
    Axes,
    Contents,
    Environment,
    MatrixFile,
    Variant,
    awaited_paths,
)
from envkiln.spec.matrix_folder import MatrixFolder
from envkiln.spec.needs import Needs
from envkiln.spec.parent import Parent
from envkiln.spec.parent_lookup import LockStore, parents_of, require_same_system
from envkiln.spec.select import Selection
from envkiln.spec.single_values import check_single_values, require_existing

MAX_CELLS = 10_000
MAX_EXTENDS_DEPTH = 20
MAX_RULE_MATCHES = 200_000
"""The limit on the total number of matches between cells and `include` or `exclude` entries."""

Point = tuple[Text, ...]
"""One value for each axis, in the order of `AXES`."""
AxisValues = dict[str, tuple[Text, ...]]


class Matrix:
    """A matrix file, with the features and the fleet beside it. Nothing is read until it is needed."""

    def __init__(self, path: Path, locks: LockStore, reporter: Reporter | None = None, text: str | None = None) -> None:
        """Open the matrix at `path`. If `text` is given, parse it instead of the file's contents."""
        require_readable_names(path)
        self.path, self._text = path, text
        self._folder = MatrixFolder(path, locks.file_memory)
        self._locks = locks
        self._reporter = reporter or Reporter()
        self._expanded: dict[str, list[Cell]] = {}
        self._failed: dict[str, InputError] = {}
        self._room, self._room_for_rules = MAX_CELLS, MAX_RULE_MATCHES

    @cached_property
    def cells(self) -> list[Cell]:
        cells = self._checked_cells(ErrorCollector())
        log.debug("%s has %s", self.path, counted(len(cells), "cell"))
        return cells

    def _checked_cells(self, errors: ErrorCollector) -> list[Cell]:
        """Return all cells of the matrix, or raise one InputError with their mistakes and those already in `errors`."""
        file, cells = self._file, list[Cell]()
        for name in file.environments:
            with errors.collect():
                cells += self._cells_of((), name)
        # Merging every cell's spec now would be slow. To find mistakes early, merge one for each set of parts.
        for cell in {tuple(map(id, cell.parts)): cell for cell in cells}.values():
            if awaited := awaited_paths(cell.parts):
                self._reporter.warn(f"{awaited[0].origin}: '{cell.environment}' still awaits {listed(awaited)}")
            else:
                with errors.collect():
                    _ = cell.spec
        if errors:
            self._check_single_values(errors)
            errors.raise_if_any()
        return cells

    def _check_single_values(self, errors: ErrorCollector) -> None:
        environments = [one for one in self._file.environments.values() if not awaited_paths((one,))]
        defaults = self._file.defaults or Variant()
        included = [entry for one in environments for entry in one.include]
        variants = [defaults, *environments, *included]
        conditional: list[Contents] = [block for part in variants for block in part.when]
        for block in conditional:
            conditional += block.when
        for environment in environments:
            # An environment may replace an entry of the defaults, so the two are checked together.
            check_single_values([defaults, environment], errors)
        for part in (*included, *conditional):
            check_single_values([part], errors)
        for use in (use for part in (*variants, *conditional) for feature in part.features for use in feature.items()):
            with errors.collect():
                self._folder.features[newest_edition()].check_use(*use)
        for named in (file for part in variants if part.from_ for file in (part.from_.file, *part.from_.also)):
            with errors.collect():
                require_existing(named)

    def cells_of(self, environment: str) -> list[Cell]:
        """Return one environment's cells. Mistakes in the specs of other environments don't make this fail."""
        cells = [cell for name in self._file.environments if name == environment for cell in self._cells_of((), name)]
        map_all(lambda cell: cell.spec, cells)
        return cells

    @property
    def fleet(self) -> Fleet | None:
        return self._folder.fleet

    @property
    def needs(self) -> Needs:
        return self._folder.needs

    def current(self, cells: Iterable[Cell]) -> list[Cell]:
        """Look up each given cell in this matrix, and return the matches, which reflect the current files and locks.

        The given cells may come from an earlier reading of the matrix. Raise InputError if one no longer exists.
        """
        cells = list(cells)
        wanted = {cell.environment for cell in cells}
        # Use the keys of the parsed file instead of the cells' names, because the keys know their current positions.
        names = [name for name in self._file.environments if name in wanted] if cells else []
        own = {cell: cell for name in names for cell in self._cells_of((), name)}
        for cell in (cell for cell in cells if cell not in own):
            raise InputError(
                f"the matrix has no cell {cell.name}", hint="list its cells again", origin=Origin(self.path)
            )
        return [own[cell] for cell in cells]

    def select(self, selection: Selection) -> list[Cell]:
        return selection.among(self.cells, self.path)

    def cell(self, name: str, platform: str | None = None) -> Cell:
        """Return the single cell that a name or glob selects. If it has several architectures, prefer this host's."""
        cells = self.select(Selection([name], platform=platform))
        if len(names := sorted({cell.name for cell in cells})) > 1:
            raise InputError(f"'{name}' matches {len(names)} cells", hint=f"choose from {', '.join(names)}")
        return next((cell for cell in cells if cell.platform == host_platform()), cells[0])

    @cached_property
    def _file(self) -> MatrixFile:
        errors = ErrorCollector()
        document = parse_document(self.path, self._text or read_text(self.path), errors)
        has_duplicate_keys = bool(errors)
        file, rest = valid_part(MatrixFile, document, errors)
        if file and errors and len(file.environments) <= MAX_CELLS:
            # Look for further mistakes in a second Matrix, so that this one never has an incomplete file.
            remainder = Matrix(self.path, self._locks)
            remainder._file = file
            damaged = file.environments if has_duplicate_keys else _damaged(file, document, rest)
            remainder._failed = dict.fromkeys(damaged, errors.first)
            remainder._checked_cells(errors)
        errors.raise_if_any()
        if not file or not file.environments:
            raise InputError("there are no environments", hint="add one under `environments`", origin=document.origin)
        for name in itertools.islice(file.environments, MAX_CELLS, None):
            raise _too_many(name)
        return file

    def _cells_of(self, children: tuple[Text, ...], name: Text) -> list[Cell]:
        """Return an environment's cells.

        `children` is the chain of environments that extend it, used to detect cycles.
        """
        if name in children:
            cause = f"environments extend each other: {' → '.join([*children[children.index(name) :], name])}"
            raise InputError(cause, hint="remove one `extends`", origin=name.origin)
        if name in self._failed:
            raise self._failed[name].with_traceback(None)
        if len(children) > MAX_EXTENDS_DEPTH:
            raise _too_deep(children[0])
        if name not in self._expanded:
            extends = self._file.environments[name].extends
            try:
                self._expanded[name] = list(self._extending(name, children) if extends else self._own_cells(name))
            except InputError as error:
                # Environments that extend this one then get the same error, which is reported only once.
                self._failed[name] = error
                raise
            self._room -= len(self._expanded[name])
        return self._expanded[name]

    def _own_cells(self, name: Text) -> Iterator[Cell]:
        environment = self._file.environments[name]
        common = (self._file.defaults or Variant(), environment)
        axes = self._axes(name, common)
        points: dict[Point, list[Variant]] = {}
        # If only the `include` entries give a Python version, those entries are the environment's only cells.
        if axes["python"] != (ABSENT,) or not environment.include:
            points = {point: [] for point in _product(name, axes, self._room)}
        for rule in environment.exclude:
            self._spend(name, sum(len(axes[axis]) * len(patterns) for axis, patterns in rule.axes().items()))
            for point in self._matched(name, _narrowed(axes, rule)) if points else ():
                points.pop(point, None)
        for entry in environment.include:
            _require_cells(name, own := self._axes(name, (*common, entry)), self._room)
            for point in self._matched(name, own):
                points.setdefault(point, []).append(entry)
            if len(points) > self._room:
                raise _too_many(name)
        if not points:
            raise InputError(f"'{name}' has no cells", hint="remove an entry from `exclude`", origin=name.origin)
        yield from (self._cell(name, point, (*common, *entries)) for point, entries in points.items())
        for warning in _idle_rules(name, environment, axes):
            self._reporter.warn(warning)

    def _extending(self, name: Text, children: tuple[Text, ...]) -> Iterable[Cell]:
        environment, defaults = self._file.environments[name], self._file.defaults or Variant()
        cells_of = partial(self._cells_of, (*children, name))
        cells: dict[Point, Cell] = {}
        for parent in parents_of(name, self._file.environments, defaults, cells_of, self._locks):
            if isinstance(parent, ParentCell) and len(parent.cell.lineage) > MAX_EXTENDS_DEPTH:
                raise _too_deep(name)
            # A parent cell from this matrix already contains the defaults, so don't apply them twice.
            parts = (Variant() if isinstance(parent, ParentCell) else defaults, environment)
            fixed = {
                axis: (Text(value, parent.named.origin),)
                for axis, value in parent.record.axes.items()
                if value != ABSENT or axis not in FRAMEWORKS
            }
            for point in _product(name, self._axes(name, parts) | fixed, self._room - len(cells)):
                if point in cells:
                    cause = f"two cells that '{name}' extends have the same axes"
                    raise InputError(cause, hint="extend only one environment", origin=parent.named.origin)
                cells[point] = self._cell(name, point, parts, parent)
                require_same_system(cells[point])
        return cells.values()

    def _matched(self, name: Text, axes: AxisValues) -> Iterator[Point]:
        self._spend(name, math.prod(map(len, axes.values())))
        return itertools.product(*axes.values())

    def _spend(self, name: Text, matches: int) -> None:
        self._room_for_rules -= matches
        if self._room_for_rules < 0:
            cause = f"with '{name}', `include` and `exclude` match more than {MAX_RULE_MATCHES:,} times"
            raise OverLimit(cause, hint="combine entries, or split the file", origin=name.origin)

    def _cell(
        self, name: Text, point: Point, parts: tuple[Variant, ...], parent: ParentCell | Parent | None = None
    ) -> Cell:
        python, cuda, *versions, platform = point
        cell = Cell(
            environment=name,
            python=python,
            cuda=None if cuda == ABSENT else cuda,
            frameworks={axis: version for axis, version in zip(FRAMEWORKS, versions, strict=True) if version != ABSENT},
            platform=PLATFORMS[platform],
            parts=parts,
            folder=self._folder,
            edition=newest_edition(),
        )
        cell = self._locks.in_its_edition(cell)
        return cell.extending(parent) if parent else cell

    def _axes(self, name: Text, parts: tuple[Variant, ...]) -> AxisValues:
        """Return the values of each axis, merged from `parts`: blocks such as `defaults` and the environment itself.

        A later block overrides an earlier one. A version that a block's `from` file states also overrides earlier
        blocks, but not that block's own keys. A version that is only guessed from the file overrides nothing.
        """
        typed = {axis: values for part in parts for axis, values in part.axes().items()}
        platforms = typed.get("platform") or (Text(AMD64.name, name.origin),)
        axes: AxisValues = {}
        for part in parts:
            if part.from_ and not awaited_paths(parts):
                # Locks are looked up by their cell's axes, so guess the axes with the edition that wrote the locks.
                edition = editions()[self._locks.oldest_edition(name)]
                file = self._folder.user_files.parsed(part.from_, PLATFORMS[platforms[0]], edition)
                guesses = guessed_axes(file, next(iter(typed.get("python", ())), None)).items()
                axes |= {axis: (guess.value,) for axis, guess in guesses if guess.is_stated or axis not in axes}
            axes |= part.axes()
        return dict.fromkeys(AXES, (Text(ABSENT, name.origin),)) | {"platform": platforms} | axes


def _damaged(file: MatrixFile, document: Table, rest: Table) -> list[Text]:
    """Return the environments that were affected when invalid values were removed from the matrix.

    `document` is the matrix as written, and `rest` is what remains of it. These environments' cells may be wrong, so
    checking them could report false mistakes.
    """
    before, after = dict[str, Any](document.items()), dict[str, Any](rest.items())
    may_have_misspelled_defaults = "defaults" not in before and len(before) != len(after)
    if may_have_misspelled_defaults or before.get("defaults") != after.get("defaults"):
        return list(file.environments)
    typed, kept = before["environments"], after["environments"]
    return [
        name
        for name, one in file.environments.items()
        if typed[name] != kept[name] or (one.extends and len(typed) != len(kept))
    ]


def _narrowed(axes: AxisValues, rule: Axes) -> AxisValues:
    return axes | {
        axis: tuple(value for value in axes[axis] if any(matches(value, pattern) for pattern in patterns))
        for axis, patterns in rule.axes().items()
    }


def _idle_rules(name: Text, environment: Environment, axes: AxisValues) -> Iterator[str]:
    for rule in environment.exclude:
        for axis, pattern in ((axis, pattern) for axis, patterns in rule.axes().items() for pattern in patterns):
            if not any(matches(value, pattern) for value in axes[axis]):
                yield f"{pattern.origin}: `exclude` names {axis} {pattern}, and '{name}' has {', '.join(axes[axis])}"


def _product(name: Text, axes: AxisValues, room: int) -> Iterator[Point]:
    _require_cells(name, axes, room)
    return itertools.product(*axes.values())


def _require_cells(name: Text, axes: AxisValues, room: int) -> None:
    if axes["python"] == (ABSENT,):
        raise InputError(f"'{name}' has no Python version", hint="add a line like `python: 3.12`", origin=name.origin)
    for axis, values in axes.items():
        if not values:
            raise InputError(f"the {axis} axis of '{name}' is empty", hint="give it a value", origin=name.origin)
    if math.prod(map(len, axes.values())) > room:
        raise _too_many(name)


def _too_deep(name: Text) -> InputError:
    cause = f"'{name}' extends through more than {MAX_EXTENDS_DEPTH} environments"
    return OverLimit(cause, hint="shorten the chain, and move shared settings into features", origin=name.origin)


def _too_many(name: Text) -> InputError:
    cause = f"with '{name}' the matrix has more than {MAX_CELLS:,} cells"
    return OverLimit(cause, hint="shorten an axis, or split the file", origin=name.origin)
