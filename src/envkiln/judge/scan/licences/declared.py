"""Reads the licences that packages declare.

A lock records only conda's licences, so the others come from the package files.
"""

import json
import re
import zipfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

from packaging.utils import canonicalize_name

from envkiln.base.archives.deb import inflate_deb
from envkiln.base.archives.decompress import reading
from envkiln.base.archives.entry import Tree
from envkiln.base.archives.trees import resolved
from envkiln.base.errors import EnvkilnError
from envkiln.image.records import debian_licences, python_metadata
from envkiln.judge.scan.contents.debian import source_of
from envkiln.judge.scan.contents.packages import PackageKind
from envkiln.judge.scan.licences.models import licences_of_downloads
from envkiln.judge.scan.licences.spdx import PackageLicence
from envkiln.model.lock import Deb, Lock, PyPIPackage
from envkiln.store.fetch.fetcher import Fetcher
from envkiln.store.fetch.zip_parts import read_by_ranges, served_metadata

_CONCURRENT_READS = 8


def licences_of_lock(lock: Lock, debs: Sequence[Deb], fetcher: Fetcher) -> list[PackageLicence]:
    reader = _Reader(fetcher)
    conda = (
        PackageLicence("conda", package.name, package.version, (package.license,) if package.license else ())
        for package in (*lock.conda, *lock.conda_cli)
        if not package.replaced_by
    )
    sources = (PackageLicence("source", source.name, source.version or "") for source in lock.all_sources)
    with fetcher.cache.in_use(), fetcher.reporter.task(f"read the licences of {lock.cell}"):
        with ThreadPoolExecutor(_CONCURRENT_READS) as pool:
            wheels = pool.map(reader.of_wheel, [wheel for wheel in lock.pypi if not wheel.replaced_by])
            debian = dict(zip(debs, pool.map(reader.of_deb, debs), strict=True))
        return sorted({*conda, *sources, *wheels, *_with_siblings(debian), *licences_of_downloads(lock)})


def _with_siblings(licences: dict[Deb, PackageLicence]) -> Iterator[PackageLicence]:
    """Yield each Debian package's licence. If a package declares none, use that of another from the same source.

    A package's copyright file is often only a link to that of such a package.
    """
    by_source = {source_of(deb): licence.declared for deb, licence in licences.items() if licence.declared}
    by_source.pop("", None)
    for deb, licence in licences.items():
        yield replace(licence, declared=licence.declared or by_source.get(source_of(deb), ()))


def _copyright(package: str, tree: Tree) -> list[str]:
    entry = tree.get(resolved(f"usr/share/doc/{package}/copyright", tree))
    return debian_licences(entry.read().decode(errors="replace")) if entry else []


@dataclass(frozen=True)
class _Reader:
    fetcher: Fetcher

    def of_deb(self, deb: Deb) -> PackageLicence:
        def read() -> Sequence[str]:
            with self.fetcher.cache.scratch() as scratch, self.fetcher.opening(deb) as archive:
                return _copyright(deb.name, inflate_deb(archive, scratch / "inflated"))

        return self._cached("debian", deb, read)

    def of_wheel(self, wheel: PyPIPackage) -> PackageLicence:
        return self._cached("pypi", wheel, lambda: self._from_wheel(wheel) if wheel.is_wheel else ())

    def _from_wheel(self, wheel: PyPIPackage) -> Sequence[str]:
        """Return the licences that a wheel declares.

        NVIDIA's wheels are gigabytes, so fetch only the metadata if the server allows it.
        """
        cache = self.fetcher.cache
        if not (cache.find("downloads", wheel.sha256) or cache.remotes.offline or cache.remotes.vendor):
            for url in self.fetcher.addresses_for(wheel):
                (served,) = python_metadata(served_metadata(url))
                # Some servers answer every URL with a web page, so check that this is the wheel's metadata.
                if canonicalize_name(served.name) == canonicalize_name(wheel.name):
                    return served.licences
                if (licences := read_by_ranges(url, _in_wheel)) is not None:
                    return licences
        with self.fetcher.opening(wheel) as path, reading(), zipfile.ZipFile(path) as archive:
            return _in_wheel(archive)

    def _cached(self, kind: PackageKind, pin: Deb | PyPIPackage, read: Callable[[], Sequence[str]]) -> PackageLicence:
        try:
            key = f"licences-{pin.sha256}"
            note = self.fetcher.cache.ensure("notes", key, lambda to: to.write_text(json.dumps(read())))
        except EnvkilnError as error:
            return PackageLicence(kind, pin.name, pin.version, failure=error.cause)
        return PackageLicence(kind, pin.name, pin.version, tuple(json.loads(note.read_bytes())))


def _in_wheel(archive: zipfile.ZipFile) -> Sequence[str]:
    found = (name for name in archive.namelist() if re.fullmatch(r"[^/]+\.dist-info/METADATA", name))
    return next((python_metadata(archive.read(name))[0].licences for name in found), ())
