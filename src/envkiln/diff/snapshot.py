"""Reads one side of a comparison: a lock, a release manifest, a matrix, or a git revision."""

import json
import os
import re
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from envkiln.build.assemble import assemble, kiln_for
from envkiln.diff.layers import Layer, Layers, locked_layers, planned_layers
from envkiln.errors import EnvkilnError, InputError, Origin, shown
from envkiln.lock.model import Lock
from envkiln.lock.request import request_hash
from envkiln.lock.store import read_lock
from envkiln.oci.image import Image
from envkiln.process import ProgramError, output_of
from envkiln.project import Project
from envkiln.publish.release import ReleasedImage, read_release
from envkiln.spec.cell import Cell

_KINDS = "give a git revision, a lock file, a release manifest or a matrix file"
_NAME = re.compile(r"([a-z]+)([\d.]+)")


@dataclass(frozen=True, eq=False)
class Edition:
    """A cell as it was at one time."""

    name: str
    platform: str
    lock: Lock | None
    layers: Layers | None = None
    """None if there is only the lock to go by."""
    is_planned: bool = False
    image: Image | None = None
    """That of a CUDA cell, if this host has it."""

    @property
    def environment(self) -> str:
        return self.name.partition(":")[0]

    @cached_property
    def axes(self) -> dict[str, str]:
        """The versions in its name, such as {"py": "3.12", "cuda": "12.4"}."""
        return {axis: version.strip(".") for axis, version in _NAME.findall(self.name.partition(":")[2])}

    @property
    def cuda(self) -> str | None:
        return self.axes.get("cuda")

    @property
    def is_built(self) -> bool:
        return bool(self.layers) and all(layer.is_built for layer in self.layers or ())

    @cached_property
    def sketch(self) -> Layers:
        return locked_layers(self.lock) if self.lock else ()


@dataclass(frozen=True)
class Snapshot:
    label: str
    editions: tuple[Edition, ...]
    is_lock: bool = False
    """Then it speaks of its one cell, and says nothing of the others."""


def read_snapshot(name: str, project: Project) -> Snapshot:
    """A file of that name wins over a revision."""
    path = Path(name)
    if path.is_dir():
        raise InputError(f"{name} is a folder", hint=f"{_KINDS}; for a branch of that name, write refs/heads/{name}")
    if not path.exists():
        return _of_revision(name, project)
    if path.suffix in (".yaml", ".yml"):
        return matrix_snapshot(name, _like(project, path))
    if not _is_lock(path):
        return _of_release(path, project)
    return Snapshot(name, _of_locks([path]), is_lock=True)


def matrix_snapshot(label: str, project: Project) -> Snapshot:
    return Snapshot(label, tuple(filter(None, (_edition(label, project, cell) for cell in project.cells()))))


def _edition(label: str, project: Project, cell: Cell) -> Edition | None:
    lock = project.read_lock(cell)
    if not lock or lock.spec != request_hash(cell):
        state = "a stale lock, which is compared as it is" if lock else "no lock, and is left out"
        project.reporter.warn(f"in {label}, {cell.name} has {state}; `envkiln lock` mends that")
        return Edition(cell.name, cell.platform.name, lock) if lock else None
    edition = Edition(cell.name, cell.platform.name, lock, planned_layers(cell, lock, project.cache), is_planned=True)
    if not (cell.cuda and edition.is_built):
        return edition
    return replace(edition, image=assemble(cell, lock, kiln_for(cell, lock, project.cache, project.reporter)).image)


def _is_lock(path: Path) -> bool:
    try:
        document = json.loads(path.read_bytes())
    except ValueError as error:
        origin = Origin(path, getattr(error, "lineno", 1), getattr(error, "colno", 1))
        raise InputError("the file is not valid JSON", hint=_KINDS, origin=origin) from None
    return isinstance(document, dict) and "cell" in document


def _of_locks(paths: list[Path]) -> tuple[Edition, ...]:
    return tuple(Edition(lock.cell, lock.platform, lock) for lock in filter(None, map(read_lock, paths)))


def _of_release(path: Path, project: Project) -> Snapshot:
    def edition(released: ReleasedImage) -> Edition:
        layers = tuple(Layer(each.digest, each.size) for each in released.layers)
        local = project.layout.get(released.cell, released.platform)
        image = local if local and local.digest == released.digest else None
        return Edition(released.cell, released.platform, released.lock, layers, image=image)

    release = read_release(path)
    label = f"release {release.version}" if release.version else shown(path)
    return Snapshot(label, tuple(map(edition, release.images)))


def _of_revision(revision: str, project: Project) -> Snapshot:
    folder = project.matrix.resolve().parent
    try:
        root = Path(_git(folder if folder.is_dir() else Path.cwd(), "rev-parse", "--show-toplevel"))
        tree = _git(root, "rev-parse", "--verify", "--end-of-options", f"{revision}^{{tree}}")
    except ProgramError as error:
        cause = f"'{revision}' is neither a file nor a git revision ({error.output.splitlines()[0]})"
        raise InputError(cause, hint=_KINDS) from None
    with project.cache.in_use(), project.cache.scratch() as scratch:
        # A spec may name any file of the repository. An index of our own leaves the user's alone.
        for words in (["read-tree", tree], ["checkout-index", "--all", f"--prefix={scratch}/tree/"]):
            _git(root, *words, index=scratch / "index")
        matrix = scratch / "tree" / os.path.relpath(folder, root) / project.matrix.name
        if not matrix.exists():
            project.reporter.warn(f"{revision} has no {shown(project.matrix)}, so every cell is new")
            return Snapshot(revision, ())
        try:
            return matrix_snapshot(revision, _like(project, matrix))
        except EnvkilnError as error:
            cause = error.cause.replace(f"{scratch}/tree/", "")
            project.reporter.warn(f"going by the locks of {revision} alone, as its matrix can't be planned: {cause}")
            return Snapshot(revision, _of_locks(sorted(matrix.parent.glob("locks/*/*.json"))))


def _like(project: Project, matrix: Path) -> Project:
    return Project(matrix, cache=project.cache.path, reporter=project.reporter)


def _git(folder: Path, *words: str, index: Path | None = None) -> str:
    env = {"GIT_INDEX_FILE": str(index)} if index else {}
    return output_of(["git", "-c", "core.sparseCheckout=false", *words], cwd=folder, env=env).strip()
