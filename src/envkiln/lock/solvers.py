"""Sets up the solvers of one cell, each with the old pins that it may keep."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime

from packaging.requirements import Requirement
from packaging.version import Version

from envkiln.base.once import Once
from envkiln.base.progress import Reporter
from envkiln.lock.conda.solver import CondaSolver
from envkiln.lock.cooling_off import without_recent_pins
from envkiln.lock.environment.resolver import Solvers
from envkiln.lock.extending.inheritance import Inheritance
from envkiln.lock.pip.backend import BackendRunner
from envkiln.lock.pip.candidate import Candidate
from envkiln.lock.pip.files import CandidateFiles
from envkiln.lock.pip.finder import PackageFinder
from envkiln.lock.pip.interpreter import Interpreter
from envkiln.lock.pip.reader import MetadataReader
from envkiln.lock.pip.solver import PipSolver
from envkiln.lock.staleness.input_hashes import input_hashes
from envkiln.lock.staleness.origins import OriginChanges, origin_changes
from envkiln.lock.staleness.request import Update, request_hash
from envkiln.lock.system.base_image import BaseImage, open_base
from envkiln.model.facts import frameworks
from envkiln.model.lock import BASE_IMAGE, Lock, LockedSource, PyPIPackage
from envkiln.spec.cell import Cell
from envkiln.store.cache import Cache
from envkiln.store.fetch.fetcher import Fetcher, fetcher_for


class SolveSetup:
    """The starting point of a solve: the old pins, what has changed since they were made, and the solvers."""

    def __init__(
        self, cell: Cell, old: Lock | None, update: Update, cache: Cache, reporter: Reporter, once: Once
    ) -> None:
        self.cell, self.fetcher = cell, fetcher_for(cell, cache, reporter)
        # Hash the inputs before the solve, so that editing a file during the solve leaves the new lock stale.
        self.input_hashes = input_hashes(cell)
        self.blank = Lock(
            format=cell.rules.lock_format,
            edition=cell.edition,
            cell=cell.name,
            platform=cell.platform.name,
            spec=request_hash(cell),
            date=datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
            os=BASE_IMAGE if cell.spec.base else cell.spec.os,
            from_pypi=cell.moved_to_pypi,
        )
        self.changed = origin_changes(cell, old) if old else OriginChanges()
        self.before = (_undated(old) if self.changed.date else old) if old else self.blank
        if self.changed.period:
            self.before = without_recent_pins(self.before, cell, self.fetcher, once)
        if (parent := cell.parent) and parent.lock.base:
            self.before = self.before.model_copy(update={"base": parent.lock.base})
        self.base = open_base(cell, self.before, update, self.changed, cache, reporter)
        self.solvers = _solvers_for(cell, self.before, update, self.changed, self.base, self.fetcher, once)
        self.inheritance = Inheritance(cell, parent, self.solvers) if parent else None

    def strictest_first(self) -> Iterable[Solvers]:
        return self.inheritance.strictest_first() if self.inheritance else [self.solvers]


def _solvers_for(
    cell: Cell, old: Lock, update: Update, changed: OriginChanges, base: BaseImage | None, fetcher: Fetcher, once: Once
) -> Solvers:
    spec, kept = cell.spec, _kept(old, update)
    glibc = base.glibc if base else cell.rules.debian[spec.os].glibc
    have_moved = changed.channels or bool(old.moved_channels)
    conda = CondaSolver(fetcher.cache, spec.channels, cell.platform, glibc, cell.cuda, have_moved, kept.conda)
    conda = replace(conda, cutoff=spec.cutoff(datetime.now(UTC)), gone=update.gone)
    own = base.pin.python if base else None
    python = Interpreter(own.version if own else cell.python, glibc, cell.platform)
    files = CandidateFiles(PackageFinder(spec, fetcher.find_links, once), fetcher, once)

    def tools(requirements: Sequence[str], interpreter: Interpreter) -> Sequence[PyPIPackage]:
        return PipSolver(interpreter, files, reader.metadata).tools(requirements)

    reader = MetadataReader(cell, files, BackendRunner(python, conda, fetcher, base, tools))
    pins = [*(pin for pin in kept.pypi if not pin.asked), *filter(None, (source.sdist for source in kept.sources))]
    pins = [pin for pin in pins if pin.sha256 not in update.gone]
    pip = PipSolver(
        python,
        files,
        reader.metadata,
        pins=[pin for pin in pins if not (changed.prereleases and Version(pin.version).is_prerelease)],
        trusts_pins=not changed.indexes,
        directs=dict(_directs(cell, kept, changed, reader)),
        excluded=frozenset(spec.pip_exclude) - {frameworks()[axis].distribution for axis in cell.frameworks},
    )
    return Solvers(conda, pip, base, kept, reader, update=update)


def _undated(old: Lock) -> Lock:
    """Return the lock without its conda and pip pins, to choose them afresh for a new `as_of` or `exclude_newer`."""
    sources = tuple(source.model_copy(update={"conda": (), "pypi": ()}) for source in old.sources if not source.sdist)
    return old.model_copy(update={"conda": (), "conda_cli": (), "provided": (), "pypi": (), "sources": sources})


def _kept(old: Lock, update: Update) -> Lock:
    freed = {one.by for one in old.provided if one.name in update}
    update = replace(update, packages=update.packages | freed)
    kinds = ("debian", "conda", "conda_cli", "provided", "pypi", "sources")
    return old.model_copy(
        update={kind: tuple(pin for pin in getattr(old, kind) if pin.name not in update) for kind in kinds}
    )


def _directs(cell: Cell, kept: Lock, changed: OriginChanges, reader: MetadataReader) -> Iterator[tuple[str, Candidate]]:
    pins: list[PyPIPackage | LockedSource] = [*kept.pypi, *kept.sources]
    by_request, names = {pin.asked: pin for pin in pins}, set()
    for direct in cell.spec.pip.direct:
        if reader.backend.python.applies(Requirement(direct.as_requirement("any"))):
            is_kept = direct.asked not in changed.directs and not (direct.is_local and direct.kind == "file")
            candidate = reader.candidate_for(direct, by_request.get(direct.asked) if is_kept else None)
            if candidate.name in names or candidate.name in cell.spec.sources:
                cause = f"gets the code of {candidate.name} from two places"
                raise cell.error(cause, hint="remove one of the two", at=direct.place)
            names.add(candidate.name)
            if candidate.name not in cell.spec.pip_exclude:
                yield candidate.name, candidate
