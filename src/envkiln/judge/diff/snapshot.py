"""Reads one side of a comparison: a lock, a release manifest, a matrix, or a git revision."""

import json
import re
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from envkiln.base.errors import EnvkilnError, InputError, Origin, shown
from envkiln.base.limits import RELEASE_MB, read_at_most
from envkiln.base.process import ProgramError
from envkiln.base.progress import Reporter
from envkiln.build.assemble import CellBuild
from envkiln.build.inherited import InheritedLayers
from envkiln.image.layout import Layout
from envkiln.image.oci import Image
from envkiln.judge.diff.layers import Estimates, LayerEstimate, locked_layers, planned_layers
from envkiln.judge.diff.revision import Revision
from envkiln.lock.locks import lock_state, open_matrix
from envkiln.lock.requested import PackageKey, requested_in
from envkiln.model.lock import Lock
from envkiln.model.lock_file import read_lock
from envkiln.model.release import DEFAULT_RELEASE, ReleasedImage, read_release, release_so_far
from envkiln.spec.cell import Cell
from envkiln.store.cache import Cache

_KINDS = "give a git revision, a lock file, a release manifest or its version, or a matrix file"
_NAME = re.compile(r"([a-z]+)(\d+(?:\.\d+)*)", re.ASCII)


@dataclass(frozen=True, eq=False)
class CellVersion:
    """A cell as it was in the old or the new state that `envkiln diff` compares."""

    name: str
    platform: str
    lock: Lock | None
    layers: Estimates | None = None
    """The planned or published layers. None if only the cell's lock is available."""
    is_planned: bool = False
    image: Image | None = None
    """The built image, if this is a CUDA cell and this host has the image."""
    asked: frozenset[PackageKey] | None = None
    """The packages that the cell's spec names. None if only the cell's lock is available."""

    @property
    def requested(self) -> frozenset[PackageKey]:
        return self.asked or (requested_in(self.lock) if self.lock else frozenset())

    @property
    def environment(self) -> str:
        return self.name.partition(":")[0]

    @cached_property
    def axes(self) -> dict[str, str]:
        """Return the versions in the cell's name, such as {"py": "3.12", "cuda": "12.4"}."""
        return dict(_NAME.findall(self.name.partition(":")[2]))

    @property
    def cuda(self) -> str | None:
        return self.axes.get("cuda")

    @property
    def is_built(self) -> bool:
        return bool(self.layers) and all(layer.is_built for layer in self.layers or ())

    @cached_property
    def sketch(self) -> Estimates:
        return locked_layers(self.lock) if self.lock else ()


@dataclass(frozen=True)
class Snapshot:
    label: str
    versions: tuple[CellVersion, ...]
    is_lock: bool = False
    """True if the snapshot is one lock file, which describes its own cell and says nothing about other cells."""
    warnings: tuple[tuple[str, str], ...] = ()
    """Pairs of a cell's name and a warning. A warning is shown later, and only if its cell is compared."""


@dataclass(frozen=True)
class SnapshotReader:
    matrix: Path
    layout: Layout
    cache: Cache
    reporter: Reporter

    def read(self, name: str) -> Snapshot:
        """Read the snapshot that `name` refers to. Try a file first, then a git revision, then a release's version."""
        path = Path(name)
        if path.is_dir():
            hint = f"{_KINDS}; for a branch of that name, write refs/heads/{name}"
            raise InputError(f"{name} is a folder", hint=hint)
        if not path.exists():
            return self._of_name(name)
        if path.suffix in (".yaml", ".yml"):
            return self.of_matrix(name, path)
        return Snapshot(name, _of_locks([path]), is_lock=True) if _is_lock(path) else self._of_release(path)

    def of_matrix(self, label: str, path: Path) -> Snapshot:
        matrix, locks = open_matrix(path)
        versions, warnings = [], []
        for cell in matrix.cells:
            if (lock := locks.read(cell)) and lock_state(cell, lock) == "current":
                versions.append(self._planned(cell, lock))
                continue
            state = "a stale lock, which is compared anyway" if lock else "no lock, and is left out"
            warnings.append((cell.name, f"in {label}, {cell.name} has {state}; `envkiln lock` fixes that"))
            if lock:
                versions.append(CellVersion(cell.name, cell.platform.name, lock))
        return Snapshot(label, tuple(versions), warnings=tuple(warnings))

    def _planned(self, cell: Cell, lock: Lock) -> CellVersion:
        build = CellBuild(cell, lock, self.cache, self.reporter)
        layers, asked = planned_layers(build), requested_in(lock, cell)
        version = CellVersion(cell.name, cell.platform.name, lock, layers, is_planned=True, asked=asked)
        if not (cell.cuda and version.is_built):
            return version
        return replace(version, image=InheritedLayers(cell, self.cache).whole(build.assemble().image))

    def _of_release(self, path: Path) -> Snapshot:
        def version(released: ReleasedImage) -> CellVersion:
            layers = tuple(LayerEstimate(layer.digest, layer.size) for layer in released.layers)
            local = self.layout.get(released.cell, released.platform)
            image = local if local and local.digest == released.digest else None
            return CellVersion(released.cell, released.platform, released.lock, layers, image=image)

        release = read_release(path)
        label = f"release {release.version}" if release.version else shown(path)
        return Snapshot(label, tuple(map(version, release.images)))

    def _of_name(self, name: str) -> Snapshot:
        try:
            revision = Revision.named(name, self.matrix)
        except EnvkilnError as error:
            if (version := release_so_far(DEFAULT_RELEASE).version) == name:
                return self._of_release(DEFAULT_RELEASE)
            reason = (error.output if isinstance(error, ProgramError) else error.cause).partition("\n")[0]
            hint = f"{_KINDS}; {DEFAULT_RELEASE} has the version {version}" if version else _KINDS
            raise InputError(f"'{name}' is neither a file nor a git revision ({reason})", hint=hint) from None
        return self._of_revision(name, revision)

    def _of_revision(self, revision: str, found: Revision) -> Snapshot:
        with found.checked_out(self.matrix, self.cache) as (copy, matrix):
            if not matrix.exists():
                self.reporter.warn(f"{revision} has no {shown(self.matrix)}, so every cell is new")
                return Snapshot(revision, ())
            try:
                return self.of_matrix(revision, matrix)
            except EnvkilnError as error:
                cause = error.cause.replace(f"{copy}/", "")
                self.reporter.warn(f"using the locks of {revision} alone, because its matrix fails to load: {cause}")
                return Snapshot(revision, _of_locks(sorted(matrix.parent.glob("locks/*/*.json"))))


def _is_lock(path: Path) -> bool:
    try:
        document = json.loads(read_at_most(path, RELEASE_MB))
    except (ValueError, RecursionError) as error:
        origin = Origin(path, getattr(error, "lineno", 1), getattr(error, "colno", 1))
        raise InputError("the file is not valid JSON", hint=_KINDS, origin=origin) from None
    return isinstance(document, dict) and "cell" in document


def _of_locks(paths: list[Path]) -> tuple[CellVersion, ...]:
    return tuple(CellVersion(lock.cell, lock.platform, lock) for lock in filter(None, map(read_lock, paths)))
