"""Configures a cell's solvers to keep its parent's pins, and adds what the solvers can't see to the resulting lock."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

from packaging.utils import canonicalize_name

from envkiln.base.globs import is_among
from envkiln.lock.conda.provided import Provided
from envkiln.lock.environment.conda_request import CondaRequest
from envkiln.lock.environment.inherited import PARENT, ParentConstraints
from envkiln.lock.environment.resolver import Solvers
from envkiln.lock.extending.debian import may_bring_compilers
from envkiln.lock.extending.unmet import UnmetRequirements
from envkiln.lock.pip.candidate import Candidate
from envkiln.lock.pip.solver import candidate_of
from envkiln.lock.staleness.request import Update
from envkiln.model.changes import changes_between
from envkiln.model.channels import channels_by_name
from envkiln.model.closure import packages_by_name
from envkiln.model.lock import Deb, Lineage, Lock, LockedSource, PyPIPackage
from envkiln.spec.cell import Cell
from envkiln.spec.inherited_settings import versioned
from envkiln.spec.language.requirements import requirement_name
from envkiln.spec.parent import Parent

_KINDS = ("debian", "conda", "conda_cli", "provided", "pypi", "sources")


class Inheritance:
    def __init__(self, cell: Cell, parent: Parent, solvers: Solvers) -> None:
        """Prepare to solve `cell` on top of `parent`. `solvers` contain the pins of the cell's own previous lock."""
        self._cell, self._parent, self._solvers, self._lock = cell, parent, solvers, parent.lock
        sdists = () if parent.has_layers else (source.sdist for source in parent.lock.sources if not source.asked)
        of_indexes = [pin for pin in (*parent.lock.pypi, *sdists) if pin and not pin.asked]
        # If no pin can change, don't query the indexes, which would reveal the names of the parent's packages.
        may_move = not parent.has_layers or cell.adds_packages
        with ThreadPoolExecutor(16) as pool:
            listed = {one.name: one for one in pool.map(self._listed, of_indexes if may_move else ()) if one}
        self._opaque = [wheel for wheel in parent.lock.pypi if parent.has_layers and wheel.name not in listed]
        """The parent's wheels that are not on the cell's indexes. They and their dependencies keep their versions."""
        if not parent.has_layers:
            self._require_parents_indexes([pin for pin in of_indexes if pin.name not in listed])
            self._require_parents_code()
        self.unmet = UnmetRequirements(cell, parent.lock, solvers.pip)
        self._solvers = replace(solvers, pip=self.unmet.solver(listed.values()))

    @property
    def shuts_out_indexes(self) -> bool:
        return "--no-index" in self._parent.record.pip_options and not self._cell.spec.pip.uses_indexes

    def strictest_first(self) -> Iterator[Solvers]:
        """Yield the solver configurations to try, from the strictest to the loosest.

        The first requires all of the parent's pins. The second only prefers them. The third may also drop conda
        packages that the parent had only as dependencies.
        """
        yield self._with(_merged(self._solvers.old, self._lock, own_first=False), self._constraints(everything=True))
        yield self._with(self.pins, self._constraints(everything=False))
        yield self._with(self.pins, self._constraints(everything=False, only_roots=True))

    @property
    def pins(self) -> Lock:
        """The preferred pins: the parent's, merged with those of the cell's previous lock.

        The cell's own pins win as long as the parent's lock is unchanged.
        """
        old = self._solvers.old
        return _merged(old, self._lock, own_first=bool(old.extends and old.extends.lock == self._parent.lock_hash))

    def debian(self, os: str, update: Update) -> tuple[tuple[Deb, ...], Update]:
        """Return the Debian pins that a cell with a parent starts from, and the packages that may be updated.

        Only Debian packages that `update` names explicitly may change, so a general update keeps the parent's pins.
        """
        own = self._solvers.old
        pins = self.pins.debian if own.os == self._lock.os == os else self._lock.debian if self._lock.os == os else ()
        return pins, Update(packages=update.debs)

    def completed(self, lock: Lock) -> Lock:
        parent, theirs = self._parent, self._lock
        needs = {wheel.sha256: wheel.needs for wheel in theirs.pypi}
        wheels = [_with_needs(wheel, needs.get(wheel.sha256, ()), lock) for wheel in lock.pypi]
        built = tuple(source.model_copy(update=_WITHOUT_TOOLS) for source in theirs.all_sources if parent.has_layers)
        lineage = Lineage(
            cell=theirs.cell, lock=parent.lock_hash, image=parent.image and parent.image.image, sources=built
        )
        changes: dict[str, Any] = {
            "extends": lineage,
            "provided": tuple(one for one in lock.provided if one.by != PARENT),
            "pypi": tuple(sorted([*wheels, *self._opaque], key=lambda wheel: wheel.name)),
            "conda_cli": theirs.conda_cli if parent.has_layers and theirs.conda_cli else lock.conda_cli,
        }
        return lock.model_copy(update=changes)

    def notes(self, lock: Lock) -> Iterator[str]:
        theirs = self._lock
        for change in changes_between(theirs, lock):
            if change.kind in ("conda", "pypi", "debian") and change.old and (change.new or change.kind != "debian"):
                what = f"moves from {change.old} to {change.new}" if change.new else f"{change.old} is removed"
                yield f"{theirs.cell}'s {change.name} {what}, to satisfy this cell's requirements"
        if may_bring_compilers(self._parent):
            yield (
                f"{theirs.cell}'s lock lists its sources' build tools among its Debian packages, so this image gets "
                "them too; to leave them out, run `envkiln lock --upgrade` in the parent's project"
            )

    def _with(self, pins: Lock, kept: ParentConstraints) -> Solvers:
        solvers, are_built = self._solvers, self._parent.has_layers
        conda = replace(solvers.conda, preferred=pins.conda, installed=self._lock.conda if are_built else ())
        sdists = (source.sdist for source in pins.sources if source.sdist)
        wheels = [pin for pin in (*pins.pypi, *sdists) if not pin.asked and pin.name not in kept.built]
        wheels = [pin for pin in wheels if pin.sha256 not in solvers.update.gone]
        for name in kept.built.keys() & solvers.pip.directs.keys():
            cause = f"gets {name} from a URL or path, but {self._parent.named} already contains a build of it"
            raise self._cell.error(cause, hint=f"remove the line that installs {name}", at=self._parent.named)
        return replace(solvers, conda=conda, pip=replace(solvers.pip, pins=wheels), old=pins, parent=kept)

    def _constraints(self, *, everything: bool, only_roots: bool = False) -> ParentConstraints:
        theirs, named, built = self._lock, self._parent.named, self._built()
        fixed = set(self._fixed())
        needed = {name for package in theirs.conda for name in package.needs} | {"conda"}
        needed = needed if only_roots else set()
        held = [package for package in theirs.conda if everything or package.name in fixed]
        exact = {package.name: f"{package.name} =={package.version} {package.build}" for package in held}
        roots = tuple(package.name for package in theirs.conda if package.name not in {*needed, *exact})
        why = "" if everything else ", which something in it is built against"
        conda = [CondaRequest(f"{spec} of {named}{why}", (spec,), named) for spec in exact.values()]
        sdists = [source.sdist for source in theirs.sources if source.sdist and not source.asked]
        of_pip = [pin for pin in (*theirs.pypi, *sdists) if not pin.asked and pin.name not in built]
        own = versioned(line for line in self._cell.spec.pip.wanted if line.origin != named.origin)
        own |= self._solvers.pip.directs.keys()
        limits = [line for record in self._parent.record.lineage for line in record.pip_constraints]
        limits = [line for line in limits if requirement_name(line) not in own and self.unmet.allows(line)]
        return ParentConstraints(
            conda=(*conda, CondaRequest(f"the packages of {named}", roots, named)),
            conda_names=frozenset(package.name for package in held if not package.replaced_by),
            pip=tuple(pin.name for pin in of_pip),
            pip_limits=(*limits, *(f"{pin.name}=={pin.version}" for pin in of_pip if everything or pin.name in fixed)),
            built=built,
            waived_limits=self.unmet.limits(),
            # A newer version of a `pip_dependencies_of` project may need more packages, and the parent's lock doesn't
            # record which version was read. So the strictest attempt treats its dependencies as met.
            met=frozenset(filter(self._cell.inherits, self._cell.spec.pip_dependencies_of) if everything else ()),
        )

    def _built(self) -> dict[str, Provided]:
        versions = {wheel.name: wheel.version for wheel in self._opaque}
        for source in self._lock.all_sources if self._parent.has_layers else ():
            if version := source.sdist.version if source.sdist else source.version:
                versions[canonicalize_name(source.name)] = version
        return {name: Provided(name, version, PARENT, []) for name, version in versions.items()}

    def _fixed(self) -> Iterator[str]:
        """Yield the names of the packages whose versions must not change, since the parent's image depends on them.

        Its source builds and its wheels from unknown indexes were made for those versions, and can't be made again.
        """
        if not self._parent.has_layers:
            return
        sources = self._lock.all_sources
        globs = [
            name for record in self._parent.record.lineage for one in record.sources.values() for name in one.against
        ]
        globs += (
            name for cell in self._cell.lineage[1:] for one in cell.spec.sources.values() for name in one.replaces
        )
        globs += ancestor[1].replaced if (ancestor := self._cell.published_ancestor) else ()
        globs += (name for source in sources for name in (*source.against, *_needs(source)))
        globs += (name for wheel in self._opaque for name in wheel.needs)
        yield from (package.name for name, package in packages_by_name(self._lock).items() if is_among(name, globs))

    def _listed(self, pin: PyPIPackage) -> Candidate | None:
        listed = self._solvers.pip.files.finder.files(pin.name)
        return next((candidate_of(pin, file) for file in listed if file.may_be(pin)), None)

    def _require_parents_indexes(self, unlisted: Sequence[PyPIPackage]) -> None:
        """Raise InputError if the cell lacks a channel or an index that the parent's packages came from.

        Otherwise an unrelated package of the same name could be installed instead.
        """
        cell, named = self._cell, self._parent.named
        known = channels_by_name(cell.spec.channels)
        for package in (package for package in self._lock.conda if package.channel not in known):
            cause = (
                f"extends a lock that takes {package.name} from the channel {package.channel}, "
                "which this cell doesn't use"
            )
            raise cell.error(cause, hint="add that channel to `channels`", at=named)
        for pin in (pin for pin in unlisted if pin.name not in self._decided()):
            cause = f"extends a lock that pins {pin.file}, but none of this cell's indexes has that file"
            hint = "add the index that has the file to `indexes`, or add its folder under `pip` as `-f FOLDER`"
            raise cell.error(cause, hint=hint, at=named)

    def _require_parents_code(self) -> None:
        """Raise InputError if the parent has packages from source code, and the cell doesn't say how to get them.

        A lock pins code and patches by hash, but doesn't record where they are or how they are built.
        """
        theirs = self._lock
        described = theirs.basis.hashes if theirs.basis else {}
        adjusted = (one for one in theirs.all_sources if one.patches or f"sources.{one.name}" in described)
        names = {pin.name for pin in theirs.beside_conda if pin.asked} | {source.name for source in adjusted}
        names |= {source.name for source in theirs.inherited_sources}
        if missing := sorted(name for name in names if canonicalize_name(name) not in self._decided()):
            listing = ", ".join(missing)
            cause = f"extends a lock that has {listing}, but a lock doesn't say where their code is or how to build it"
            hint = (
                "extend that cell's image instead; or repeat its `features`, "
                "`sources` or `pip` lines for these packages; "
                f"or leave them out with `pip_exclude: [{listing}]`"
            )
            raise self._cell.error(cause, hint=hint, at=self._parent.named)

    def _decided(self) -> set[str]:
        """Return the projects that the cell excludes, builds itself, or requests in a specific version."""
        spec = self._cell.spec
        own = versioned(line for line in spec.pip.wanted if not self._cell.inherits(line))
        built = map(canonicalize_name, (*spec.sources, *spec.pip_builds))
        return {*spec.pip_exclude, *built, *self._solvers.pip.directs, *own}


def _with_needs(wheel: PyPIPackage, in_the_parent: Sequence[str], lock: Lock) -> PyPIPackage:
    """Return `wheel` with the dependencies added that it had in the parent's lock and that `lock` still contains.

    The parent may have requested one of the wheel's extras, which the child's solve doesn't know about.
    """
    has = {pin.name for pin in lock.beside_conda} | {one.name for one in lock.provided}
    lost = has.intersection(in_the_parent).difference(wheel.needs)
    return wheel.model_copy(update={"needs": tuple(sorted({*wheel.needs, *lost}))}) if lost else wheel


_WITHOUT_TOOLS = {"nvcc": None, "apt": (), "conda": (), "pypi": ()}


def _needs(source: LockedSource) -> tuple[str, ...]:
    return source.sdist.needs if source.sdist else source.needs


def _merged(own: Lock, inherited: Lock, *, own_first: bool) -> Lock:
    def both(kind: str) -> tuple[Any, ...]:
        locks = (inherited, own) if own_first else (own, inherited)
        return tuple({pin.name: pin for lock in locks for pin in getattr(lock, kind)}.values())

    return own.model_copy(update={kind: both(kind) for kind in _KINDS})
