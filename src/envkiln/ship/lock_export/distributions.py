"""Finds where pip and uv can get each of an image's Python packages."""

from dataclasses import dataclass, field
from typing import NamedTuple

from packaging.version import Version

from envkiln.base.addresses import expanded
from envkiln.base.threads import side_by_side
from envkiln.model.lock import LockedSource, PyPIPackage
from envkiln.ship.lock_export.additions import AT_ONCE, AdditionSearch
from envkiln.ship.lock_export.context import LockExport
from envkiln.ship.lock_export.provided import Preinstalled, preinstalled
from envkiln.ship.lock_export.releases import IndexRelease, ReleaseFinder
from envkiln.ship.lock_export.systems import SYSTEMS, systems_of_file
from envkiln.spec.language.direct import Direct
from envkiln.spec.language.requirements import requirement_name
from envkiln.spec.pip_sources import direct_of, source_of
from envkiln.spec.source_order import PYTHON_BUILDERS


class DirectRelease(NamedTuple):
    """A package that is installed from a URL or a path, not from an index."""

    name: str
    version: str | None
    direct: Direct
    sha256: str | None = None
    commit: str | None = None

    @property
    def address(self) -> str:
        """Return the package's address, including its credentials."""
        return self.direct.address if self.direct.is_local else expanded(self.direct.place)

    @property
    def systems(self) -> frozenset[str]:
        return systems_of_file(self.direct.file) if self.direct.is_wheel else SYSTEMS


@dataclass
class PythonDistributions:
    indexed: list[IndexRelease] = field(default_factory=list)
    direct: list[DirectRelease] = field(default_factory=list)
    added: list[IndexRelease] = field(default_factory=list)
    """Packages that the image lacks, but that an index's wheels or another operating system need."""
    preinstalled: dict[str, Version] = field(default_factory=dict)
    """The versions of the Python packages that the image gets from conda or from its base image."""


def python_distributions(export: LockExport) -> PythonDistributions:
    cell, lock, spec = export.cell, export.lock, export.cell.spec
    if export.fetcher.cache.remotes.offline:
        raise cell.error(
            "can't be exported for pip offline", hint="export it on a host that can reach the package indexes"
        )
    found, finder = PythonDistributions(), ReleaseFinder(export)
    pins = [*_wheels(export, found), *_sdists(export, found)]
    found.indexed += side_by_side(finder.locked, pins, AT_ONCE)
    from_pip = {*(pin.name for pin in pins), *(one.name for one in found.direct)}
    others = [one for one in preinstalled(export) if one.name not in from_pip]
    _add_preinstalled(export, finder, found, others)
    found.indexed += filter(None, [finder.without_local_version(release) for release in found.indexed])
    on_purpose = [*spec.pip_exclude, *spec.sources, *spec.pip_dependencies_of, *(wheel.name for wheel in lock.pypi)]
    settled = {*from_pip, *map(requirement_name, on_purpose), *(one.name for one in others if one.is_private)}
    search = AdditionSearch(finder, found.indexed, settled, {one.name: one.version for one in others}, from_pip)
    found.added = search.run()
    export.warn_of(search.unmet, "the image's versions are kept, although they leave these requirements unmet")
    everything: list[IndexRelease | DirectRelease] = [*found.indexed, *found.direct]
    portable = {one.name for one in everything if one.systems - {"linux"}}
    export.warn_of(sorted({one.name for one in everything} - portable), "installed only on Linux")
    return found


def _wheels(export: LockExport, found: PythonDistributions) -> list[PyPIPackage]:
    """Return the lock's wheels that come from an index, and add those from URLs or paths to `found`."""
    pins = []
    for wheel in export.lock.pypi:
        if wheel.replaced_by:
            export.warn(f"{wheel.name} is left out, since the image has {wheel.replaced_by} in its place")
        elif direct := direct_of(export.cell, wheel.asked):
            found.direct.append(DirectRelease(wheel.name, wheel.version, direct, wheel.sha256))
        else:
            pins.append(wheel)
    return pins


def _sdists(export: LockExport, found: PythonDistributions) -> list[PyPIPackage]:
    """Return the lock's sdists that come from an index, and add sources from URLs or paths to `found`."""
    pins, left_out, adjusted = [], [], []
    for source in export.lock.inherited_sources:
        pins += [source.sdist] if source.sdist else []
        left_out += [] if source.sdist else [source.name]
    for source in export.lock.sources:
        if direct := direct_of(export.cell, source.asked):
            sha256 = source.tarball.sha256 if source.tarball else None
            found.direct.append(DirectRelease(source.name, source.version, direct, sha256, source.commit))
            if direct.is_editable and direct.kind != "folder":
                export.warn(f"{source.name} is not exported as editable, which only a folder can be")
        elif source.sdist and source_of(export.cell, source)[1].builder in PYTHON_BUILDERS:
            pins.append(source.sdist)
        else:
            left_out.append(source.name)
            continue
        if _is_adjusted(export, source):
            adjusted.append(source.name)
    export.warn_of(left_out, "left out, since the image builds them from `sources`")
    export.warn_of(adjusted, "exported without the patches, settings and tools that the image builds them with")
    return pins


def _is_adjusted(export: LockExport, source: LockedSource) -> bool:
    spec = export.cell.spec
    return bool(source.against) or source.name in spec.sources or source.name in spec.pip_builds


def _add_preinstalled(
    export: LockExport, finder: ReleaseFinder, found: PythonDistributions, everything: list[Preinstalled]
) -> None:
    def release_of(one: Preinstalled) -> IndexRelease | None:
        if one.is_private and not (export.cell.spec.indexes or export.cell.spec.pip.find_links):
            return None
        release = finder.same_version(one.name, one.version)
        return None if release and one.is_private and release.is_on_default_index else release

    wanted = [one for one in everything if not one.serves_only_conda]
    releases = dict(zip(wanted, side_by_side(release_of, wanted, AT_ONCE), strict=True))
    found.indexed += filter(None, releases.values())
    found.preinstalled = {one.name: one.version for one in wanted}
    missing = [one for one, release in releases.items() if not release]
    origin = "its base" if export.cell.spec.base_python else "conda"
    export.warn_of(
        [f"{one.name} {one.version}" for one in missing if not one.is_private],
        f"left out, since the image has them from {origin} and no index has their versions",
    )
    export.warn_of(
        [one.name for one in missing if one.is_private],
        "left out, since they are from your own channel and not on an index of your own",
    )
    export.warn_of(
        [f"{one} for {had.version}" for had, one in releases.items() if one and one.version != had.version],
        f"the closest versions on the indexes replace those from {origin}",
    )
    command = [one.name for one in everything if one.serves_only_conda]
    export.warn_of(command, "left out, since only the conda command needs them")
