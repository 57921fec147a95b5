"""Adds an environment whose `from` key names the imported file. Nothing is written if locking fails."""

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from envkiln.base.addresses import is_address
from envkiln.base.atomic import write_atomically
from envkiln.base.errors import EnvkilnError, InputError, Origin, shown
from envkiln.base.log import log
from envkiln.base.platforms import AMD64
from envkiln.base.secrets import without_credentials
from envkiln.cuda.packages import wheel_cuda_major
from envkiln.lock.conda.solver import CondaSolver
from envkiln.lock.dev_packages import MissingDevPackages
from envkiln.lock.environment.conflicts import LockRefusal
from envkiln.lock.importing.additions import Additions, OwnProject
from envkiln.lock.importing.axes import (
    Guesses,
    first_axes,
    fleet_problems,
    other_axes,
    python_with_most_wheels,
    usual_cuda,
)
from envkiln.lock.importing.dating import FirstRelease, first_releases, project_date
from envkiln.lock.importing.matrix_text import Value, matrix_text, save, with_environment
from envkiln.lock.importing.own_project import is_the_folder, project_file, why_it_cant_build, why_no_package
from envkiln.lock.locker import Locker, LockResult
from envkiln.lock.pip.finder import PackageFinder
from envkiln.lock.solvers import SolveSetup
from envkiln.lock.staleness.request import Update
from envkiln.lock.unreachable import naming_the_line
from envkiln.model.channels import DEFAULT_CHANNEL, DEFAULT_INDEX
from envkiln.model.editions import editions, newest_edition
from envkiln.model.facts import framework_of
from envkiln.spec.cell import Cell
from envkiln.spec.fleet import fleet_beside
from envkiln.spec.imported.folders import ChosenFiles, choose_files
from envkiln.spec.imported.guess import Guess, Surroundings, allowed_cudas
from envkiln.spec.imported.lines.declared import Note
from envkiln.spec.imported.parsed import ParsedFile, parse_file
from envkiln.spec.language.document import Text
from envkiln.spec.language.model import ABSENT, From
from envkiln.spec.matrix import Matrix
from envkiln.spec.schema import schema_text
from envkiln.store.fetch import mirrors
from envkiln.store.fetch.fetcher import fetcher_for
from envkiln.store.fetch.git_history import GitHistory


@dataclass(frozen=True)
class ImportRequest:
    path: Path
    """The file to import, or a folder in which to look for one."""
    name: str | None = None
    python: str | None = None
    cuda: str | None = None
    as_of: str | None = None
    extras: Sequence[str] = ()
    groups: Sequence[str] = ()
    without: Sequence[str] = ()
    keep_channels: bool = False
    offline: bool = False
    """Whether to add the environment without locking it or using the network."""
    build_args: Sequence[str] = ()
    """The `--build-arg` values for a Dockerfile. Like `target` and `context`, they work as in `docker build`."""
    target: str | None = None
    context: Path | str | None = None


@dataclass(frozen=True)
class RunLines:
    """A count of a Dockerfile's RUN lines, with the line numbers of those that could not be locked."""

    total: int
    steps: list[int]
    """The numbers of the RUN lines that still run, wholly or partly, as build steps."""
    not_reproducible: list[int]

    @property
    def locked(self) -> int:
        return self.total - len(self.steps)


@dataclass(frozen=True)
class Imported:
    environment: str
    cells: list[Cell]
    notes: list[str]
    needs: list[str]
    """The channels, indexes, URLs and missing paths that the environment needs, besides conda-forge and PyPI."""
    missing: list[str]
    """The entries of `needs` that are local paths and don't exist yet."""
    locks: list[LockResult]
    run_lines: RunLines | None = None

    def as_json(self) -> dict[str, Any]:
        cells = list(dict.fromkeys(cell.name for cell in self.cells))
        found = {"environment": self.environment, "cells": cells, "notes": self.notes, "needs": self.needs}
        lines = self.run_lines
        return found | ({"run_lines": {**asdict(lines), "locked": lines.locked}} if lines else {})


class MatrixImporter(ABC):
    """The base class of importers, which checks the options, searches for axes that lock, and saves the matrix."""

    _origin: Origin
    _name: str
    _file: ParsedFile

    def __init__(self, matrix: Path, request: ImportRequest, locker: Locker) -> None:
        self._matrix, self._request, self._locker = matrix, request, locker
        if not request.path.exists():
            raise InputError(
                f"{shown(request.path)} does not exist",
                hint="give the path of the file to import, or of the folder that contains it",
            )
        self._fleet, self._added = fleet_beside(matrix), Additions(as_of=request.as_of)

    @abstractmethod
    def _text(self, axes: Mapping[str, Guess]) -> str:
        """Return the text of the matrix with the new environment added."""

    @abstractmethod
    def _cells(self, axes: Guesses) -> list[Cell]: ...

    @abstractmethod
    def _as_import_error(self, error: InputError) -> InputError: ...

    @property
    def _given(self) -> dict[str, Guess]:
        given = {"python": self._request.python, "cuda": self._request.cuda}
        return {axis: Guess(self._typed(value), "", is_stated=True) for axis, value in given.items() if value}

    def _save(self, axes: Guesses, locks: list[LockResult]) -> None:
        text = self._text(axes)
        for result in locks:
            self._locker.locks.write(result.cell, result.lock)
        if not self._matrix.exists() and not (schema := self._matrix.with_name("matrix.schema.json")).exists():
            write_atomically(schema, schema_text().encode())
        save(self._matrix, text)

    def _require_the_same_cells(self, axes: Guesses) -> None:
        """Raise InputError if adding the environment would change the cells of other environments.

        Their text is never edited, but the new name could match a glob under `extends`, for example.
        """

        def others(text: str | None) -> set[Cell]:
            return {
                cell
                for cell in Matrix(self._matrix, self._locker.locks, text=text).cells
                if cell.environment != self._name
            }

        try:
            before = others(None)
        except InputError:
            return  # The matrix doesn't exist yet, or is invalid until this environment is added.
        if changed := sorted(cell.name for cell in before ^ others(self._text(axes))):
            cause = (
                f"adding an environment named '{self._name}' would change the matrix's other cells, "
                f"such as {changed[0]}"
            )
            raise InputError(cause, hint="choose another name with --name", origin=Origin(self._matrix))

    def _check_options(self) -> None:
        forms = {
            "--name": (self._name, r"[a-z0-9]+([._-][a-z0-9]+)*", "my-project"),
            "--python": (self._request.python, r"3\.\d+(\.\d+)?", "3.12"),
            "--cuda": (self._request.cuda, r"none|\d+\.\d+(\.\d+)?", "12.4, or none"),
            "--as-of": (self._request.as_of, r"none|\d{4}-\d\d-\d\d", "2023-06-30, or none"),
        }
        for option, (value, form, example) in forms.items():
            if value and not re.fullmatch(form, value, re.ASCII):
                raise InputError(f"{option} can't be {value!r}", hint=f"write it like {example}")

    def _locked(self, first: Guesses) -> tuple[Guesses, list[LockResult]]:
        waiting, tried, refusals = [first], [], []
        for axes in waiting:
            if (values := {axis: guess.value for axis, guess in axes.items()}) in tried:
                continue
            tried.append(values)
            log.debug("trying %s", values)
            try:
                locks = [self._lock(cell) for cell in self._cells(axes)]
            except InputError as error:
                if isinstance(error, MissingDevPackages) and self._added.take_packages(error):
                    return self._locked(axes)
                refusals.append(error)
                later = other_axes(self._file, axes, self._given, error) if isinstance(error, LockRefusal) else ()
                allowed, limit = allowed_cudas(self._file)
                waiting += (one for one in later if not limit or one["cuda"].value in (axes["cuda"].value, *allowed))
                continue
            except EnvkilnError as error:
                error.hint = _with_options(error.hint)
                raise
            if not (refusals or axes["cuda"].is_stated) and (framework := self._unforeseen_framework(axes, locks[0])):
                reason = f"the usual version, since the file's packages depend on {framework}"
                return self._locked(axes | {"cuda": usual_cuda(self._file, axes["cuda"], self._fleet, reason)})
            return axes, locks
        # A fallback CUDA version may have got past the first error and reached the one that the user must fix. So
        # prefer an error that is not about CUDA.
        others = (error for error in refusals if not (isinstance(error, LockRefusal) and error.is_about_cuda))
        raise self._as_import_error(next(others, refusals[0]))

    def _lock(self, cell: Cell) -> LockResult:
        lock = self._locker.solved(cell, self._locker.locks.read(cell), Update())
        return LockResult(cell.taking_from_pypi(lock.from_pypi), lock, None)

    def _unforeseen_framework(self, axes: Guesses, result: LockResult) -> str | None:
        """Return a GPU framework that a CPU cell got as a dependency, which suggests that the cell should have CUDA.

        The framework was locked either as a CUDA wheel or as conda's CPU build in place of that wheel. Return None if
        there is no such framework, or if the fleet has no GPUs.
        """
        has_gpus = not self._fleet or any(node.accelerator for node in self._fleet.nodes)
        lock, platform = result.lock, result.cell.platform
        has_cuda = any(wheel_cuda_major(one.name, one.version, platform) for one in lock.pypi)
        projects = [*(lock.basis.companions if lock.basis else ()), *(wheel.name for wheel in lock.pypi if has_cuda)]
        return next(filter(framework_of, projects), None) if axes["cuda"].value == ABSENT and has_gpus else None

    def _typed(self, value: str) -> Text:
        return Text(value, self._origin)


class FileImporter(MatrixImporter):
    def __init__(self, matrix: Path, request: ImportRequest, locker: Locker) -> None:
        super().__init__(matrix, request, locker)
        if request.build_args or request.target or request.context:
            hint = "remove the option, or import a file named Dockerfile, NAME.Dockerfile or Dockerfile.NAME"
            raise InputError("--build-arg, --target and --context only apply to a Dockerfile", hint=hint)
        files = self._chosen_files()
        self._path, self._also, self._others = files.first, files.also, files.left_out
        self._origin = Origin(self._path)
        chosen = {key: tuple(map(self._typed, getattr(request, key))) for key in ("extras", "groups", "without")}
        also = tuple(self._typed(os.path.relpath(path, self._path.parent)) for path in self._also)
        asked = From(file=self._typed(self._path.name), also=also, keep_channels=request.keep_channels, **chosen)
        self._file = _parsed(asked)
        self._name = request.name or as_a_name(self._file.declared.name or self._path.resolve().parent.name)
        self._folders = _folders_around(self._path, request.path)

    def run(self) -> Imported:
        self._check_options()
        axes, locks = self._first_axes(), list[LockResult]()
        cells = self._cells(axes)
        self._require_the_same_cells(axes)
        for outdated in filter(None, (translation.outdated for translation in cells[0].translations)):
            raise outdated.as_error()
        self._add_the_project(axes, cells[0])
        if self._request.offline:
            self._add_the_date(cells[0], [])
            cells = self._cells(axes := self._first_axes())
        else:
            with self._locker.cache.in_use():
                axes, locks = self._locked_with_the_project(self._axes_by_the_indexes(cells[0]))
            cells = [result.cell for result in locks]
        self._save(axes, locks)
        of_lines = locks[0].notes if locks else [str(note) for one in cells[0].translations for note in one.notes]
        notes = [*self._notes_on(axes), *of_lines]
        return Imported(self._name, cells, notes, needs_of(cells[0]), missing_paths(cells[0]), locks)

    def _first_axes(self) -> Guesses:
        return first_axes(self._file, self._given, self._fleet, Surroundings(self._folders, self._added.day))

    def _add_the_date(self, cell: Cell, releases: list[FirstRelease]) -> None:
        """Set `as_of` to the project's estimated date, unless --as-of or the matrix's defaults already set it."""
        if not cell.spec.as_of and (found := project_date(self._file, releases)):
            self._added.as_of = str(found.day)
            effect = "Versions from that date are preferred; remove the line from the matrix to get the newest"
            self._added.notes.append(Note(found.at, f"chose `as_of: {found.day}`, {found.reason}. {effect}"))

    def _add_the_project(self, axes: Guesses, cell: Cell) -> None:
        folder = self._request.path if self._request.path.is_dir() else self._path.parent
        if not (described := project_file(folder)) or any(is_the_folder(one, folder) for one in cell.spec.pip.direct):
            return
        path = os.path.relpath(folder, self._matrix.parent)
        self._added.project = project = OwnProject(described, path if path.startswith(".") else f"./{path}")
        if not (self._request.path.is_dir() or any(map(described.samefile, filter(Path.exists, self._file.paths)))):
            project.left_out = f"you imported only {self._path.name}; to install it, add `pip: [{project.line}]`"
        else:
            project.left_out = why_no_package(folder)
        try:
            self._cells(axes)
        except InputError as error:
            project.left_out = error.cause

    def _locked_with_the_project(self, first: Guesses) -> tuple[Guesses, list[LockResult]]:
        """Lock the environment with the user's project installed, or without the project if that fails."""
        if (project := self._added.project) and not project.left_out:
            try:
                axes, locks = self._locked(first)
                locker, cell = self._locker, locks[0].cell
                setup = SolveSetup(cell, locks[0].lock, Update(), locker.cache, locker.reporter, locker.once)
                project.left_out = why_it_cant_build(project.file.parent, setup.solvers)
            except InputError as error:
                project.left_out = f"locking it fails: {' '.join(error.cause.split())}"
            if not project.left_out:
                return axes, locks
        return self._locked(first)

    def _chosen_files(self) -> ChosenFiles:
        request = self._request
        if not request.path.is_dir():
            return ChosenFiles(request.path, [], [])
        has_choices = bool(request.extras or request.groups)
        return choose_files(
            request.path, lambda path: _parsed(From(file=Text(path.name, Origin(path)))), has_choices=has_choices
        )

    def _axes_by_the_indexes(self, cell: Cell) -> Guesses:
        """Return the Python, CUDA and framework versions to try first for an imported file.

        The package indexes are asked for upload dates, which date the project, and for the Pythons that have wheels.
        """
        locker, spec = self._locker, cell.spec
        finder = PackageFinder(spec, fetcher_for(cell, locker.cache, locker.reporter).find_links, locker.once)
        conda = CondaSolver(locker.cache, spec.channels, cell.platform, cell.rules.debian[spec.os].glibc)
        with naming_the_line(cell):
            translation = next(one for one in cell.translations if one.file.path.samefile(self._path))
            self._add_the_date(cell, first_releases(translation, finder, conda))
            python = (axes := self._first_axes())["python"]
            if python.is_stated or python.is_advised:
                return axes
            return axes | {"python": python_with_most_wheels(self._file, python, finder, self._added.day)}

    def _cells(self, axes: Guesses) -> list[Cell]:
        matrix = Matrix(self._matrix, self._locker.locks, text=self._text(axes))
        return [cell for cell in matrix.cells if cell.environment == self._name]

    def _text(self, axes: Mapping[str, Guess]) -> str:
        request = self._request
        options: dict[str, Value] = {key: [*getattr(request, key)] for key in ("extras", "groups", "without")}
        options = {"also": [os.path.relpath(path, self._matrix.parent) for path in self._also], **options}
        options = {key: value for key, value in options.items() if value}
        options |= {"keep_channels": "true"} if request.keep_channels else {}
        file = os.path.relpath(self._path, self._matrix.parent)
        keys: dict[str, Value] = {"from": {"file": file, **options} if options else file}
        keys |= {axis: guess.value for axis, guess in axes.items()}
        keys |= self._added.keys()
        return with_environment(self._matrix, matrix_text(self._matrix), self._name, keys)

    def _notes_on(self, axes: Guesses) -> Iterator[str]:
        project = self._added.project
        left_out = [path.name for path in self._others if not (project and path.name == "setup.py")]
        if self._also or left_out:
            together = "".join(f" with {path.name}" for path in self._also)
            others = f", but not {', '.join(left_out)}" if left_out else ""
            yield f"imported {self._path.name}{together}{others}"
        for axis, guess in axes.items():
            if guess.reason:
                yield str(Note(guess.value.origin, f"chose `{axis}: {guess.value}`, {guess.reason}"))
        yield from map(str, [*self._added.notes, *([project.note] if project else [])])
        yield from fleet_problems(axes["cuda"].value, self._fleet)

    def _as_import_error(self, error: InputError) -> InputError:
        """Return `error` pointing at the imported file, since the matrix lines that it cites were never saved."""
        origin = self._origin if not error.origin or error.origin.file == self._matrix else error.origin
        cause = re.sub(rf"(?m)^  {re.escape(shown(self._matrix))}:\d+:\d+: ", "  ", error.cause)
        return InputError(cause, hint=_with_options(error.hint), origin=origin)


def _parsed(asked: From) -> ParsedFile:
    return parse_file(asked, AMD64, editions()[newest_edition()])


def _folders_around(file: Path, named: Path) -> list[Path]:
    """Return the file's folder and its parents, up to the root of its git repository, or else up to `named`."""
    history, folder = GitHistory.holding(file), file.parent.resolve()
    top = history.top if history else named.resolve()
    return [folder, *(above for above in folder.parents if above.is_relative_to(top))]


def _with_options(hint: str) -> str:
    """Return `hint` with matrix keys replaced by the options of `import`, such as `cuda: 12.4` by --cuda 12.4."""
    hint = re.sub(r"`(cuda|without): \[?([^`\]]+)\]?`", r"--\1 \2", hint)
    return re.sub(r"with (Python|CUDA) (\d+\.\d+)", lambda found: f"with --{found[1].lower()} {found[2]}", hint)


def as_a_name(text: str) -> str:
    return "-".join(re.findall(r"[a-z0-9]+", text.lower()))[:60].strip("-") or "imported"


def needs_of(cell: Cell) -> list[str]:
    spec = cell.spec
    # Asking pip for its configured index is slow, so do that only if the file names an index.
    named = (index for index in spec.indexes if index != DEFAULT_INDEX)
    indexes = [index for index in named if index.rstrip("/") != mirrors.index_addresses(())[0].rstrip("/")]
    places = (*spec.pip.find_links, *(direct.place for direct in spec.pip.direct))
    channels = (channel for channel in spec.channels if channel != DEFAULT_CHANNEL)
    addresses = map(without_credentials, (*channels, *indexes, *filter(is_address, places)))
    return list(dict.fromkeys([*addresses, *missing_paths(cell)]))


def missing_paths(cell: Cell) -> list[str]:
    return [shown(path.as_path()) for translation in cell.translations for path in translation.missing]
