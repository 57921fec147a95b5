"""The packages of a published image, from its SBOM and its lock."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from packageurl import PackageURL
from packaging.utils import canonicalize_name

from envkiln.judge.scan.contents.conda import conda_contents
from envkiln.judge.scan.contents.debian import without_rebuild
from envkiln.judge.scan.contents.of_lock import contents_of_lock
from envkiln.judge.scan.contents.packages import ScannedPackage, gathered
from envkiln.judge.scan.data.index import PYPI
from envkiln.judge.scan.data.systems import system_ecosystem
from envkiln.model.lock import Lock

_KINDS = {"deb": "debian", "generic": "source"}


class ImagePackage(NamedTuple):
    kind: str
    name: str
    version: str
    source: str = ""
    """The name of the Debian source package that this package was built from, or ""."""


@dataclass(frozen=True)
class ImageContents:
    """A published image's lock and SBOM.

    Only the SBOM lists the base image's packages and vendored packages. Only the lock lists build-time compilers.
    """

    lock: Lock
    sbom: Mapping[str, Any] | None

    @property
    def packages(self) -> list[ImagePackage]:
        """Return the image's packages.

        A Python package that conda installed under the same name is listed only once.
        """
        found = set(self._in_lock() if self.sbom is None else map(_package_of, self._purls))
        conda = {(canonicalize_name(one.name), one.version) for one in found if one.kind == "conda"}
        return sorted(one for one in found if one.kind != "pypi" or (one.name, one.version) not in conda)

    @property
    def scanned(self) -> tuple[ScannedPackage, ...]:
        """Return the image's packages under the names that advisories use for them."""
        locked = contents_of_lock(self.lock).packages
        if self.sbom is None:
            return locked
        known = {(package.project, package.project_version) for package in locked if package.ecosystem == PYPI}
        debian = (_scanned_deb(purl) for purl in self._purls if purl.type == "deb")
        python = (
            ScannedPackage("pypi", one.name, one.version, PYPI, one.name, one.version)
            for one in map(_package_of, self._purls)
            if one.kind == "pypi" and (one.name, one.version) not in known
        )
        conda = conda_contents(((one.name, one.version) for one in self.packages if one.kind == "conda"), {})
        # The lock of a slim image pins conda packages that the image lacks.
        shipped = {one.name for one in self.packages if one.kind == "conda"}
        locked = tuple(one for one in locked if one.kind != "conda" or one.name in shipped)
        return gathered([*(one for one in locked if one.kind != "debian"), *debian, *python, *conda]).packages

    @cached_property
    def _purls(self) -> list[PackageURL]:
        components = self.sbom["components"] if self.sbom else ()
        return [PackageURL.from_string(one["purl"]) for one in components if one["type"] == "library"]

    def _in_lock(self) -> Iterator[ImagePackage]:
        lock = self.lock
        yield from (ImagePackage("debian", deb.name, deb.version, deb.path.split("/")[-2]) for deb in lock.debian)
        for package in (*lock.conda, *lock.conda_cli):
            if not package.replaced_by:
                yield ImagePackage("conda", package.name, package.version)
        wheels = [(wheel.name, wheel.version) for wheel in lock.pypi if not wheel.replaced_by]
        for name, installed in (*wheels, *((provided.name, provided.version) for provided in lock.provided)):
            yield ImagePackage("pypi", canonicalize_name(name), installed)
        for source in lock.all_sources:
            version = source.version or getattr(source.archive, "version", None) or source.commit
            yield ImagePackage("source", source.name, version or "")


def _package_of(purl: PackageURL) -> ImagePackage:
    # npm's scopes and Go's paths are part of a package's name, but the vendor in a Debian purl is not.
    name = f"{purl.namespace}/{purl.name}" if purl.namespace and purl.type != "deb" else purl.name
    source = _qualifier(purl, "upstream").partition("@")[0]
    return ImagePackage(_KINDS.get(purl.type, purl.type), name, purl.version or "", source)


def _scanned_deb(purl: PackageURL) -> ScannedPackage:
    source, _, source_version = _qualifier(purl, "upstream").partition("@")
    system, _, release = _qualifier(purl, "distro").rpartition("-")
    version, ecosystem = purl.version or "", system_ecosystem(system, release)
    return ScannedPackage(
        "debian", purl.name, version, ecosystem, source or purl.name, source_version or without_rebuild(version)
    )


def _qualifier(purl: PackageURL, name: str) -> str:
    return purl.qualifiers.get(name, "") if isinstance(purl.qualifiers, dict) else ""
