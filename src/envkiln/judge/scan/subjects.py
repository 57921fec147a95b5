"""Reads the things that can be scanned: a cell, a lock file, a release's locks, or any image."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Literal

from packaging.utils import canonicalize_name

from envkiln.base.errors import InputError, shown
from envkiln.base.limits import RELEASE_MB, read_at_most
from envkiln.base.progress import Reporter
from envkiln.build.status import BuiltImages
from envkiln.image.oci import Image
from envkiln.judge.scan.contents.components import Component, components_of
from envkiln.judge.scan.contents.distributions import read_distributions
from envkiln.judge.scan.contents.of_files import contents_of_files
from envkiln.judge.scan.contents.of_image import contents_of_image
from envkiln.judge.scan.contents.of_lock import contents_of_lock, shipped_debs, sources_of
from envkiln.judge.scan.contents.packages import ScanContents, ScannedPackage, gathered
from envkiln.judge.scan.licences.models import licences_of_downloads, licences_of_downloads_in
from envkiln.judge.scan.licences.of_image import licences_of_image
from envkiln.judge.scan.licences.spdx import PackageLicence
from envkiln.model.channels import channel_name, channels_of_pins
from envkiln.model.lock import Lock
from envkiln.model.lock_file import read_lock
from envkiln.model.release import read_release
from envkiln.plan.slim_choice import without_slimmed_conda
from envkiln.spec.cell import Cell
from envkiln.spec.matrix import Matrix
from envkiln.store.cache import Cache
from envkiln.store.fetch.fetcher import Fetcher, fetcher_for


@dataclass(frozen=True, eq=False)
class ScanSubject:
    name: str
    platform: str
    contents: Callable[[], ScanContents] = field(repr=False)
    channels: Mapping[str, Sequence[str]]
    """The names of the conda packages, by channel."""
    licences: Callable[[], list[PackageLicence]] = field(repr=False)
    """A function that returns the licence of each package. It is called only on demand, since it may download files."""
    file: Path | None = None
    digests: tuple[str, ...] = ()
    """The image's digest, and that of the index in which it was published."""
    read: Literal["lock", "image"] = "lock"


@dataclass(frozen=True)
class SubjectReader:
    matrix: Matrix
    images: BuiltImages
    cache: Cache
    reporter: Reporter
    images_named: Callable[[Sequence[str], str | None], list[tuple[str, Image]]]

    def of_targets(self, targets: Iterable[Cell | str | PathLike[str]], platform: str | None) -> list[ScanSubject]:
        """Return the subjects to scan for `targets`.

        A target is a cell, the path of a lock or a release manifest, or an image.
        """
        targets, subjects = list(targets), []
        cells = iter(self.matrix.current(target for target in targets if isinstance(target, Cell)))
        for target in targets:
            if isinstance(target, Cell):
                subjects.append(self.of_cell(next(cells)))
            elif Path(target).suffix == ".json":
                subjects += self.of_file(Path(target), platform)
            else:
                subjects += (self.of_image(*named) for named in self.images_named([str(target)], platform))
        return subjects

    def of_cell(self, cell: Cell) -> ScanSubject:
        """Return what to scan for a cell: its image if that is current, or else its lock and its `files`.

        A current image is preferred because `publish` would scan that.
        """
        lock = self.images.locks.current(cell)
        with suppress(InputError):
            state, image = self.images.status(cell)
            if image and state == "current":
                return self.of_built(cell, image)
        return self._of_lock(lock, cell, self.images.locks.path(cell))

    def of_file(self, path: Path, platform: str | None) -> list[ScanSubject]:
        """Return what to scan for a lock file, or for each image in a release manifest.

        If `platform` is given, keep only that architecture.
        """
        subjects = [subject for subject in self._in_file(path) if platform in (None, subject.platform)]
        if not subjects:
            what = f"image for {platform}" if platform else "image"
            raise InputError(f"{shown(path)} has no {what}", hint="name a manifest that `envkiln publish` wrote")
        return subjects

    def of_image(self, name: str, image: Image) -> ScanSubject:
        return _of_components(name, image, components_of(image, self.cache, self.reporter))

    def of_built(self, cell: Cell, image: Image) -> ScanSubject:
        """Return what to scan for a cell's built image.

        The lock adds what the image doesn't record: compiled sources, and which packages were replaced.
        """
        lock = self.images.locks.current(cell)
        components = [one for one in components_of(image, self.cache, self.reporter) if not _is_replaced(one, lock)]
        subject = _of_components(cell.name, image, components)

        def licences() -> list[PackageLicence]:
            found = {*subject.licences(), *licences_of_downloads(lock)}
            named = {licence.package for licence in found if licence.kind == "pypi"}
            others = (source for source in lock.all_sources if canonicalize_name(source.name) not in named)
            return sorted([*found, *(PackageLicence("source", one.name, one.version or "") for one in others)])

        # A policy may deny a channel by its name in the matrix, which the image doesn't record. So add the lock's
        # channels.
        channels = _grouped([*_channels_of_image(components), *_channels_of_lock(lock, cell)])
        contents, file = partial(_with_sources, subject.contents(), lock), self.images.locks.path(cell)
        return replace(subject, contents=contents, channels=channels, licences=licences, file=file)

    def _in_file(self, path: Path) -> Iterator[ScanSubject]:
        if _is_a_lock(path) and (lock := read_lock(path)):
            yield self._of_lock(lock, self._cell_with(lock), path)
            return
        for image in read_release(path).images:
            if not image.lock:
                cause = f"{shown(path)} has no lock for {image.cell}"
                raise InputError(cause, hint="scan its image, by its address in the registry")
            digests = dict.fromkeys([image.digest, *(reference.rpartition("@")[2] for reference in image.references)])
            yield replace(self._of_lock(image.lock, self._cell_with(image.lock), path), digests=tuple(digests))

    def _cell_with(self, lock: Lock) -> Cell | None:
        """Return the matrix's cell that has this exact lock, or None.

        The cell shows which Debian packages are only for compiling.
        """
        with suppress(InputError):
            cell = self.matrix.cell(lock.cell, lock.platform)
            return cell if self.images.locks.current(cell).as_in_the_image() == lock.as_in_the_image() else None
        return None

    def _of_lock(self, lock: Lock, cell: Cell | None, file: Path) -> ScanSubject:
        bare = Fetcher(self.cache, self.reporter, dates=lock.debian_dates)
        fetcher = fetcher_for(cell, self.cache, self.reporter, lock) if cell else bare

        def licences() -> list[PackageLicence]:
            from envkiln.judge.scan.licences.declared import licences_of_lock  # slow to import

            return licences_of_lock(without_slimmed_conda(cell, lock), shipped_debs(lock, cell), fetcher)

        def contents() -> ScanContents:
            locked = contents_of_lock(lock, cell, partial(read_distributions, fetcher))
            return gathered([*locked.packages, *locked.uncovered, *(contents_of_files(cell, lock) if cell else ())])

        return ScanSubject(lock.cell, lock.platform, contents, _grouped(_channels_of_lock(lock, cell)), licences, file)


def _of_components(name: str, image: Image, components: Sequence[Component]) -> ScanSubject:
    def licences() -> list[PackageLicence]:
        return sorted({*licences_of_image(components), *licences_of_downloads_in(image)})

    contents, channels = partial(contents_of_image, components), _grouped(_channels_of_image(components))
    return ScanSubject(name, image.platform, contents, channels, licences, digests=(image.digest,), read="image")


def _with_sources(contents: ScanContents, lock: Lock) -> ScanContents:
    """Add the lock's compiled sources to an image's contents.

    A source that installs a Python distribution is listed once, as the source.
    """
    sources = list(sources_of(lock))
    built = {(one.ecosystem, one.project, one.project_version) for one in sources if isinstance(one, ScannedPackage)}
    packages = (
        one
        for one in contents.packages
        if one.kind != "pypi" or (one.ecosystem, one.project, one.project_version) not in built
    )
    # A scan of the lock gives system packages the kind "debian". Use the same kind here, so that a build doesn't change
    # it.
    gaps = (replace(gap, kind="debian") if gap.kind == "system" else gap for gap in contents.uncovered)
    return gathered([*packages, *gaps, *sources])


def _is_replaced(component: Component, lock: Lock) -> bool:
    """Return whether another package replaced this component.

    The image then has the component's metadata, but none of its files.
    """
    pins = lock.conda if component.kind == "conda" else lock.pypi if component.kind == "pypi" else ()
    replaced = {(canonicalize_name(pin.name), pin.version) for pin in pins if pin.replaced_by}
    return (canonicalize_name(component.name), component.version) in replaced


def _is_a_lock(path: Path) -> bool:
    with suppress(OSError, ValueError, RecursionError):
        return isinstance(document := json.loads(read_at_most(path, RELEASE_MB)), dict) and "cell" in document
    return False


def _channels_of_image(components: Sequence[Component]) -> Iterator[tuple[str, str]]:
    return ((_channel(one.channel or "unknown"), one.name) for one in components if one.kind == "conda")


def _channels_of_lock(lock: Lock, cell: Cell | None) -> Iterator[tuple[str, str]]:
    typed = channels_of_pins(cell.spec.channels, lock) if cell else {}
    for package in (*lock.conda, *lock.conda_cli):
        yield package.channel, package.name
        yield _channel(typed.get(package.channel, package.channel)), package.name


def _channel(written: str) -> str:
    """Return a conda channel's name, given its name or its URL."""
    place = re.sub(r"/(noarch|linux-\w+)$", "", written.rstrip("/"))
    return "defaults" if re.search(r"(^|/)pkgs/(main|r|free|pro)$", place) else channel_name(place)


def _grouped(pairs: Iterable[tuple[str, str]]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for channel, package in sorted(set(pairs)):
        groups.setdefault(channel, []).append(package)
    return groups
