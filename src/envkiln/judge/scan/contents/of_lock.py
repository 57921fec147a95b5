"""Lists the packages that a lock puts into its image."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from packaging.utils import canonicalize_name

from envkiln.judge.scan.contents.conda import conda_contents, is_in_the_table
from envkiln.judge.scan.contents.debian import debian_contents
from envkiln.judge.scan.contents.packages import ScanContents, ScannedPackage, Uncovered, gathered
from envkiln.judge.scan.data.advisories import UPSTREAM
from envkiln.judge.scan.data.index import PYPI
from envkiln.judge.scan.data.versions import BadVersion, upstream_version
from envkiln.model.closure import base_names, debian_closure
from envkiln.model.facts import frameworks
from envkiln.model.lock import BASE_IMAGE, CondaPackage, Deb, Lock, LockedSource
from envkiln.plan.slim_choice import slim_choice, without_slimmed_conda
from envkiln.spec.cell import Cell

if TYPE_CHECKING:
    from envkiln.judge.scan.contents.distributions import DistributionReader

UNREAD = "they could not be fetched, so the Python distributions in them are only guessed from their names"

_Found = Iterator[ScannedPackage | Uncovered]


def contents_of_lock(lock: Lock, cell: Cell | None = None, read: "DistributionReader" = lambda _: {}) -> ScanContents:
    """Return the packages to scan for a lock.

    Without `cell`, the result also has the Debian compilers that stay out of the image.
    """
    wheels = (_from_pypi(wheel.name, wheel.version) for wheel in lock.pypi if not wheel.replaced_by)
    conda = (*_conda(without_slimmed_conda(cell, lock), read), *_unlisted(lock.conda_cli, read))
    return gathered([*_system(lock, cell), *conda, *wheels, *sources_of(lock)])


def shipped_debs(lock: Lock, cell: Cell | None) -> Sequence[Deb]:
    if not cell:
        return lock.debian
    inherited = cell.parent.record.apt if cell.parent else ()
    asked = [*cell.spec.feature_apt, *cell.spec.apt, *inherited, *lock.needed_apt]
    debs = debian_closure([*base_names(lock.rules, lock.os, lock.debian), *asked], lock.debian)
    return [deb for deb in debs if deb.name not in slim.debian] if (slim := slim_choice(cell, lock)) else debs


def may_have_steps(cell: Cell) -> bool:
    """Return whether `run` steps may have changed the cell's image.

    That is also true if the cell extends a published image, which may have been built with steps.
    """
    return bool(cell.published_ancestor) or any(one.spec.run for one in cell.lineage)


def _system(lock: Lock, cell: Cell | None) -> _Found:
    debs = shipped_debs(lock, cell)
    if lock.os == BASE_IMAGE:
        reason = "a lock doesn't record a base image's system or packages; scan the built image"
        yield Uncovered("debian", reason, tuple(deb.name for deb in debs))
    else:
        yield from debian_contents(lock.os, debs, lock.debian)
        if lock.base:
            yield Uncovered("debian", "a lock doesn't list the packages of Ubuntu's own image; scan the built image")
    if cell and may_have_steps(cell):
        yield Uncovered("step", "a lock doesn't record what `run` steps install; scan the built image")


def _conda(lock: Lock, read: "DistributionReader") -> _Found:
    """Yield the lock's conda packages under the names and versions that vulnerability advisories use for them.

    Skip a package that another one replaced, since the image has only its metadata.
    """
    distributions = defaultdict(list)
    for distribution in lock.provided:
        distributions[distribution.by].append((distribution.name, distribution.version))
    for name, version in distributions[BASE_IMAGE]:
        yield _from_pypi(name, version)
    kept = [package for package in lock.conda if not package.replaced_by]
    if any(package.name in distributions for package in kept):
        yield from conda_contents(((package.name, package.version) for package in kept), distributions)
    else:
        yield from _unlisted(kept, read)


def _unlisted(packages: Sequence[CondaPackage], read: "DistributionReader") -> _Found:
    """Yield conda packages under the names that advisories use, when the lock doesn't list their Python distributions.

    `read` then finds the distributions in the package files. A lock lists none for the packages of the `conda` program,
    or for a cell with no pip packages.
    """
    for_python = [package for package in packages if package.is_for_python and not is_in_the_table(package.name)]
    found = read(for_python) if for_python else {}
    unread = [package for package in for_python if package.name not in found]
    renamed = {known.conda: known.distribution for known in frameworks().values()}
    for package in unread:
        # A guessed name may find a vulnerability, but can't prove that there is none. So also report the package as not
        # covered.
        project = renamed.get(package.name) or canonicalize_name(package.name)
        yield ScannedPackage("conda", package.name, package.version, PYPI, project, package.version, inferred=True)
        yield Uncovered("conda", UNREAD, (package.name,))
    others = ((package.name, package.version) for package in packages if package not in unread)
    yield from conda_contents(others, {name: provided for name, provided in found.items() if provided})


def _from_pypi(name: str, version: str) -> ScannedPackage:
    return ScannedPackage("pypi", name, version, PYPI, canonicalize_name(name), version)


def sources_of(lock: Lock) -> _Found:
    found = {source.name: _source(source) for source in lock.all_sources}
    yield from filter(None, found.values())
    if unknown := tuple(name for name, package in found.items() if not package):
        yield Uncovered("source", "compiled from code with no known version", unknown)


def _source(source: LockedSource) -> ScannedPackage | None:
    if sdist := source.sdist:
        return ScannedPackage("source", source.name, sdist.version, PYPI, canonicalize_name(sdist.name), sdist.version)
    if source.version:
        project = canonicalize_name(source.name)
        return ScannedPackage("source", source.name, source.version, PYPI, project, source.version, inferred=True)
    if tarball := source.debian:
        with suppress(BadVersion):
            version = upstream_version(tarball.version)
            return ScannedPackage("source", source.name, version, UPSTREAM, tarball.name, version, inferred=True)
    return None
