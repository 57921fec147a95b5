"""Expands a matrix file into its cells."""

import itertools
import math
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path

from envkiln.base import shipped
from envkiln.base.errors import InputError
from envkiln.base.log import log
from envkiln.base.platforms import AMD64, PLATFORMS, host_platform
from envkiln.base.progress import Reporter
from envkiln.model.editions import newest_edition
from envkiln.spec.cell import Cell
from envkiln.spec.conditions import matches
from envkiln.spec.document import Text, read_document
from envkiln.spec.features import Features
from envkiln.spec.fields import validated
from envkiln.spec.fleet import Fleet, fleet_beside
from envkiln.spec.model import ABSENT, AXES, FRAMEWORKS, Axes, Contents, Environment, MatrixFile, Variant
from envkiln.spec.select import Selection

MAX_CELLS = 10_000

Point = tuple[Text, ...]
"""A value on each of `AXES`."""


class Matrix:
    """A matrix file, with the features and the fleet beside it. Nothing is read until it is needed."""

    def __init__(self, path: Path, as_locked: Callable[[Cell], Cell], reporter: Reporter | None = None) -> None:
        self.path = path
        self._as_locked = as_locked
        self._reporter = reporter or Reporter()

    @cached_property
    def cells(self) -> list[Cell]:
        document = read_document(self.path)
        file = validated(MatrixFile, document)
        if not file.environments:
            raise InputError("there are no environments", hint="add one under `environments`", origin=document.origin)
        defaults, features = file.defaults or Variant(), Features(shipped.FEATURES, self.path.parent / "features")
        cells: list[Cell] = []
        for name, environment in file.environments.items():
            points = _expand(name, environment, defaults, room=MAX_CELLS - len(cells))
            cells += (self._cell(name, point, parts, features) for point, parts in points.items())
            for warning in _idle_rules(name, environment, defaults):
                self._reporter.warn(warning)
        # Specs are merged when they are needed. One cell of each kind shows their mistakes now.
        for cell in {tuple(map(id, cell.parts)): cell for cell in cells}.values():
            _ = cell.spec
        log.debug("%s has %d cells", self.path, len(cells))
        return cells

    @cached_property
    def fleet(self) -> Fleet | None:
        return fleet_beside(self.path)

    def select(self, selection: Selection) -> list[Cell]:
        return selection.among(self.cells, self.path)

    def cell(self, name: str, platform: str | None = None) -> Cell:
        """The one cell that a name or glob means. Of several platforms, this host's is taken."""
        cells = self.select(Selection([name], platform=platform))
        if len(names := sorted({cell.name for cell in cells})) > 1:
            raise InputError(f"'{name}' means {len(names)} cells", hint=f"choose from {', '.join(names)}")
        return next((cell for cell in cells if cell.platform == host_platform()), cells[0])

    def _cell(self, name: Text, point: Point, parts: tuple[Contents, ...], features: Features) -> Cell:
        python, cuda, *versions, platform = point
        cell = Cell(
            environment=name,
            python=python,
            cuda=None if cuda == ABSENT else cuda,
            frameworks={axis: version for axis, version in zip(FRAMEWORKS, versions, strict=True) if version != ABSENT},
            platform=PLATFORMS[platform],
            parts=parts,
            features=features,
            fleet=lambda: self.fleet,
            edition=newest_edition(),
        )
        return self._as_locked(cell)


def _axes(name: Text, environment: Environment, defaults: Variant) -> dict[str, tuple[Text, ...]]:
    return {
        **dict.fromkeys(AXES, (Text(ABSENT, name.origin),)),
        "platform": (Text(AMD64.name, name.origin),),
        **defaults.axes(),
        **environment.axes(),
    }


def _narrowed(axes: dict[str, tuple[Text, ...]], rule: Axes) -> dict[str, tuple[Text, ...]]:
    return axes | {
        axis: tuple(value for value in axes[axis] if any(matches(value, pattern) for pattern in patterns))
        for axis, patterns in rule.axes().items()
    }


def _idle_rules(name: Text, environment: Environment, defaults: Variant) -> Iterator[str]:
    axes = _axes(name, environment, defaults)
    for rule in environment.exclude:
        for axis, pattern in ((axis, pattern) for axis, patterns in rule.axes().items() for pattern in patterns):
            if not any(matches(value, pattern) for value in axes[axis]):
                yield f"{pattern.origin}: `exclude` names {axis} {pattern}, and '{name}' has {', '.join(axes[axis])}"


def _expand(name: Text, environment: Environment, defaults: Variant, room: int) -> dict[Point, tuple[Contents, ...]]:
    axes = _axes(name, environment, defaults)
    common = (defaults, environment)
    points: dict[Point, tuple[Contents, ...]] = {}
    # An environment that leaves Python to its `include` entries has no cells but theirs.
    if axes["python"] != (ABSENT,) or not environment.include:
        points = dict.fromkeys(_product(name, axes, room), common)
    for rule in environment.exclude:
        for point in itertools.product(*_narrowed(axes, rule).values()):
            points.pop(point, None)
    for entry in environment.include:
        for point in _product(name, {**axes, **entry.axes()}, room):
            points[point] = (*points.get(point, common), entry)
        if len(points) > room:
            raise _too_many(name)
    if not points:
        raise InputError(f"'{name}' has no cells", hint="`exclude` leaves none", origin=name.origin)
    return points


def _product(name: Text, axes: dict[str, tuple[Text, ...]], room: int) -> Iterator[Point]:
    if axes["python"] == (ABSENT,):
        raise InputError(f"'{name}' names no Python", hint="add a line like `python: 3.12`", origin=name.origin)
    for axis, values in axes.items():
        if not values:
            raise InputError(f"the {axis} axis of '{name}' is empty", hint="give it a value", origin=name.origin)
    if math.prod(map(len, axes.values())) > room:
        raise _too_many(name)
    return itertools.product(*axes.values())


def _too_many(name: Text) -> InputError:
    cause = f"with '{name}' the matrix has more than {MAX_CELLS:,} cells"
    return InputError(cause, hint="shorten an axis, or split the file", origin=name.origin)
