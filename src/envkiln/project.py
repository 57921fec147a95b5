"""A matrix file with its locks: what the commands, and other programs, work through."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from envkiln.cache.remotes import Remotes
from envkiln.cache.store import Cache
from envkiln.errors import EnvkilnError, InputError, Origin, shown
from envkiln.lock.changes import Change, changes_between
from envkiln.lock.model import Lock
from envkiln.lock.request import Update, request_hash
from envkiln.lock.store import lock_path, read_lock, write_lock
from envkiln.oci.image import Image
from envkiln.oci.layout import DEFAULT_LAYOUT, Layout
from envkiln.platforms import host_platform
from envkiln.progress import Reporter
from envkiln.spec.cell import Cell
from envkiln.spec.matrix import read_matrix
from envkiln.spec.select import Selection

if TYPE_CHECKING:
    from envkiln.build.assemble import BuiltImage
    from envkiln.cache.shared import SharedCache
    from envkiln.layers.kiln import Kiln
    from envkiln.sandbox.bubblewrap import Outcome
    from envkiln.testing.runner import Result

StrPath = str | PathLike[str]
LockState = Literal["current", "stale", "missing"]
Executor = Literal["local", "slurm"]


@dataclass(frozen=True)
class Locked:
    cell: Cell
    lock: Lock
    old: Lock | None

    @property
    def is_changed(self) -> bool:
        return self.lock is not self.old and self.lock != self.old

    @property
    def changes(self) -> list[Change]:
        return changes_between(self.old, self.lock)


class Project:
    def __init__(
        self,
        matrix: StrPath = "environments/matrix.yaml",
        *,
        layout: StrPath = DEFAULT_LAYOUT,
        cache: StrPath | None = None,
        reporter: Reporter | None = None,
        remotes: Remotes | None = None,
    ) -> None:
        self.matrix = Path(matrix)
        self.layout = Layout(Path(layout))
        self.cache = Cache(Path(cache) if cache else None, remotes)
        self.reporter = reporter or Reporter()

    @cached_property
    def _cells(self) -> list[Cell]:
        return read_matrix(self.matrix)

    @cached_property
    def shared(self) -> "SharedCache | None":
        from envkiln.cache.shared import shared_cache_of

        return shared_cache_of(self.cache, self.reporter)

    def cells(self, selection: Selection | None = None) -> list[Cell]:
        return (selection or Selection()).among(self._cells, self.matrix)

    def cell(self, name: str, platform: str | None = None) -> Cell:
        """The one cell that a name or glob means. Of several platforms, this host's is taken."""
        cells = self.cells(Selection([name], platform=platform))
        if len(names := sorted({cell.name for cell in cells})) > 1:
            raise InputError(f"'{name}' means {len(names)} cells", hint=f"choose from {', '.join(names)}")
        return next((cell for cell in cells if cell.platform == host_platform()), cells[0])

    def lock_path(self, cell: Cell) -> Path:
        return lock_path(self.matrix, cell)

    def read_lock(self, cell: Cell) -> Lock | None:
        return read_lock(self.lock_path(cell))

    def lock_state(self, cell: Cell) -> LockState:
        return _state(cell, self.read_lock(cell))

    def current_lock(self, cell: Cell) -> Lock:
        """A cell's lock, which must exist and match the spec."""
        lock = self.read_lock(cell)
        if not lock:
            raise cell.error(f"has no lock for {cell.platform}", hint="run `envkiln lock`, and commit the result")
        if _state(cell, lock) == "stale":
            cause = f"no longer matches its lock, {shown(self.lock_path(cell))}"
            raise cell.error(cause, hint="run `envkiln lock`, and commit the result")
        return lock

    def lock(self, cells: Iterable[Cell], *, update: bool | Iterable[str] = False) -> list[Locked]:
        """Pin each cell that needs it. `update` frees all old pins, or the named ones. If any cell
        can't be solved, no lock is written."""
        freed = Update(everything=update) if isinstance(update, bool) else Update(packages=frozenset(update))
        olds = {cell: self.read_lock(cell) for cell in cells}
        freed.require_known(olds.values(), Origin(self.matrix))
        with self.cache.in_use():
            results = [Locked(cell, self._solve(cell, old, freed), old) for cell, old in olds.items()]
        for result in results:
            if result.is_changed:
                write_lock(self.lock_path(result.cell), result.lock)
        return results

    def build(
        self,
        cells: Iterable[Cell],
        *,
        frozen: bool = False,
        relock_missing: bool = False,
        jobs: int | None = None,
        executor: Executor = "local",
    ) -> list["BuiltImage"]:
        """Build cells into the layout. With `frozen` no lock is ever written."""
        if frozen and relock_missing:
            raise InputError("--frozen forbids what --relock-missing does", hint="give one of them")
        self.layout.require_usable()
        locks = {cell: self.current_lock(cell) for cell in cells} if frozen else self._locks_to_build(cells)
        for cell in (cell for cell in locks if self.cache.remotes.offline and not cell.is_reproducible):
            raise cell.error("has a step that uses the network", hint="build it online, or make the step a source")
        with self.cache.in_use():
            made = self._make_on_slurm(locks, relock_missing, jobs) if executor == "slurm" else set()
            return [self._build(cell, lock, relock_missing, jobs, made) for cell, lock in locks.items()]

    def image(self, cell: Cell) -> Image:
        """What was last built for a cell."""
        if image := self.layout.get(cell.name, cell.platform.name):
            return image
        cause = f"is not in {shown(self.layout.path)} for {cell.platform}"
        raise cell.error(cause, hint=f"build it with `envkiln build {cell.name}`")

    def current_image(self, cell: Cell) -> Image:
        """What was last built for a cell, which must be what its spec, lock and files give now.
        An image that another program copied into the layout is taken on trust."""
        from envkiln.build.inputs import inputs_hash

        known = self.layout.inputs_of(image := self.image(cell))
        if known and inputs_hash(cell, self.current_lock(cell)) not in known:
            raise cell.error(
                f"has changed since it was built for {cell.platform}", hint=f"run `envkiln build {cell.name}`"
            )
        return image

    def last_image(self, cell: Cell) -> Image:
        """What was last built for a cell, with a warning if it is out of date."""
        image = self.image(cell)
        try:
            self.current_image(cell)
        except InputError as error:
            self.reporter.warn(f"{error.cause}; this is the earlier image")
        return image

    def run(
        self,
        cell: Cell,
        command: Sequence[str] = (),
        *,
        user: str | None = None,
        mounts: Sequence[str] = (),
        network: bool = False,
        gpu: bool = False,
        capture: bool = False,
    ) -> "Outcome":
        """Run a command, by default the image's own, in a built image. Mounts are SRC:DST or SRC:DST:ro.
        Its output goes to our streams, or with `capture` into the outcome."""
        from envkiln.sandbox.bubblewrap import Outcome
        from envkiln.sandbox.container import container, image_root, parse_mount
        from envkiln.sandbox.gpu import gpu_mounts

        image, parsed = self.last_image(cell), [parse_mount(each) for each in mounts]
        if gpu and not gpu_mounts():
            raise EnvkilnError("this host has no NVIDIA GPU with a driver", hint="see what `nvidia-smi` says")
        parsed += gpu_mounts() if gpu else ()
        # `env` gives a missing command the status that shells and Docker do.
        words = ["/usr/bin/env", "--", *(command or image.config["config"].get("Cmd", ()))]
        with self.cache.in_use():
            sandbox = container(image, image_root(image, self.cache, self.reporter), self.cache, user, parsed, network)
            return sandbox.capture(words) if capture else Outcome(sandbox.run(words))

    def test(self, cells: Iterable[Cell], *, profiles: Sequence[str] = ()) -> list["Result"]:
        """Run the checks of built cells, and those of the named platforms."""
        from envkiln.sandbox.container import image_root
        from envkiln.testing.runner import Runner
        from envkiln.testing.suite import cases_for

        results = []
        with self.cache.in_use():
            for cell, image, lock in [(cell, self.current_image(cell), self.current_lock(cell)) for cell in cells]:
                root = image_root(image, self.cache, self.reporter)
                cases = list(cases_for(cell, lock, root.path, profiles))
                results += Runner(cell, image, root, self.cache, self.reporter).run_all(cases)
        return results

    def _solve(self, cell: Cell, old: Lock | None, update: Update) -> Lock:
        if old and _state(cell, old) == "current" and not update.concerns(old):
            return old
        if self.cache.remotes.offline:
            raise cell.error("can't be locked offline", hint="run `envkiln lock` where the mirrors answer")
        from envkiln.lock.solve import solve

        with self.reporter.task(f"lock {cell.name} for {cell.platform}"):
            return solve(cell, old, update, self.cache, self.reporter)

    def _locks_to_build(self, cells: Iterable[Cell]) -> dict[Cell, Lock]:
        results = self.lock(cells)
        for result in results:
            if result.old and result.is_changed:
                changes = ", ".join(map(str, result.changes)) or "no package changed"
                self.reporter.note(f"the spec of {result.cell.name} changed, and so did its lock: {changes}")
        return {result.cell: result.lock for result in results}

    def _make_on_slurm(self, locks: dict[Cell, Lock], relock_missing: bool, jobs: int | None) -> set[str]:
        if relock_missing:
            raise InputError("--relock-missing works only on this host", hint="leave it or --executor out")
        try:
            from envkiln.cluster.dispatch import make_on_slurm
        except ImportError as error:
            cause = f"Slurm needs a library that is not installed ({error})"
            raise EnvkilnError(cause, hint="run `pip install 'envkiln[slurm]'`") from None
        return make_on_slurm(self, locks, jobs)

    def kiln(self, cell: Cell, lock: Lock, jobs: int | None = None) -> "Kiln":
        from envkiln.build.assemble import kiln_for

        return kiln_for(cell, lock, self.cache, self.reporter, jobs, self.shared)

    def _build(self, cell: Cell, lock: Lock, relock_missing: bool, jobs: int | None, made: set[str]) -> "BuiltImage":
        """`made` has the keys of the recipes that jobs have just made, which don't count as reused."""
        from envkiln.build.assemble import assemble
        from envkiln.build.inputs import inputs_hash
        from envkiln.fetch.inputs import MissingInput

        while True:
            # Before the build, during which files may change.
            inputs = inputs_hash(cell, lock)
            try:
                built = assemble(cell, lock, replace(self.kiln(cell, lock, jobs), made=set(made)))
                break
            except MissingInput as error:
                if not relock_missing:
                    raise
                lock = self._relock_missing(cell, lock, error)
        self.layout.put(cell.name, built.image, inputs)
        for conflict in built.conflicts if not all(built.reused) else ():
            self.reporter.warn(f"{cell.name}: {conflict}")
        return built

    def _relock_missing(self, cell: Cell, lock: Lock, error: EnvkilnError) -> Lock:
        gone = self.kiln(cell, lock).fetcher.vanished(lock.inputs)
        new = self._solve(cell, lock, Update(packages=frozenset(getattr(each, "name", "") for each in gone)))
        if not gone or not set(gone).isdisjoint(new.inputs):
            raise EnvkilnError(
                error.cause, hint="the mirror's index still lists it; try again later, or another mirror"
            )
        write_lock(self.lock_path(cell), new)
        changes = ", ".join(map(str, changes_between(lock, new)))
        self.reporter.warn(
            f"RELOCKED {cell.name}, since its mirrors no longer have {', '.join(each.file for each in gone)}. "
            f"The image will differ from earlier builds: {changes}. Commit {shown(self.lock_path(cell))}."
        )
        return new


def _state(cell: Cell, lock: Lock | None) -> LockState:
    if not lock:
        return "missing"
    return "current" if lock.spec == request_hash(cell) else "stale"
