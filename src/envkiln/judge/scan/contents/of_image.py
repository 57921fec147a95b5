"""Maps an image's components to the names that advisories use for them."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from packaging.utils import canonicalize_name

from envkiln.image.records import DPKG_STATUS, PYTHON_METADATA
from envkiln.judge.scan.contents.components import Component
from envkiln.judge.scan.contents.conda import conda_contents
from envkiln.judge.scan.contents.packages import ScanContents, ScannedPackage, Uncovered, gathered
from envkiln.judge.scan.data.index import PYPI
from envkiln.judge.scan.data.systems import system_ecosystem

_Found = Iterator[ScannedPackage | Uncovered]
_NO_DATA = dict.fromkeys(("cargo", "golang", "npm"), "only PyPI's, Debian's and Ubuntu's advisories are read") | {
    "bundle": "these wheels bundle native libraries, and don't record their versions"
}
_UBUNTUS_OWN = re.compile(r"[@.](ubuntu|canonical)\.com\b", re.IGNORECASE)
"""A pattern for the maintainers of Ubuntu's own packages.

dpkg doesn't record where a package came from, but Ubuntu sets its own maintainer even on packages that it takes from
Debian.
"""
_INSTALLED = re.compile(rf".*/(?:site|dist)-packages/[^/]+(?:{PYTHON_METADATA})")


def contents_of_image(components: Sequence[Component]) -> ScanContents:
    others = (Uncovered(one.kind, _NO_DATA[one.kind], (one.name,)) for one in components if one.kind in _NO_DATA)
    return gathered([*_system(components), *python_contents(components), *_conda(components), *others])


def python_contents(components: Sequence[Component]) -> Iterator[ScannedPackage]:
    """Yield the Python distributions that neither conda nor dpkg installed.

    Debian patches its Python packages without changing their versions, so only Debian's advisories apply to those.
    """
    for one in components:
        if one.kind in ("pypi", "archive") and not is_condas(one) and one.owner != DPKG_STATUS[1:]:
            name, place = canonicalize_name(one.name), "" if _INSTALLED.fullmatch(one.path) else f"/{one.path}"
            spelled = one.name, one.version
            yield ScannedPackage("pypi", name, one.version, PYPI, name, one.version, place=place, spelled=spelled)


def is_condas(distribution: Component) -> bool:
    """Return whether a conda package installed this distribution.

    One that is only vendored inside the package doesn't count.
    """
    return "conda-meta/" in distribution.owner and bool(_INSTALLED.fullmatch(distribution.path))


def _system(components: Sequence[Component]) -> _Found:
    system = next(one for one in components if one.kind == "os")
    debs = [one for one in components if one.kind == "deb"]
    if system.name not in ("debian", "ubuntu") or not system.version:
        name = "not named in /etc/os-release" if system.name == "linux" else f"{system.name} {system.version}".strip()
        reason = f"the system is {name}, and only Debian's and Ubuntu's numbered versions are covered"
        yield Uncovered("system", reason, tuple(deb.name for deb in debs))
        return
    if not debs:
        yield Uncovered("system", "dpkg's list of packages is missing")
    ecosystem = system_ecosystem(system.name, system.version)
    for deb in debs:
        source, _, version = (deb.source or deb.name).partition("@")
        is_foreign = bool(system.name == "ubuntu" and deb.maintainer and not _UBUNTUS_OWN.search(deb.maintainer))
        yield ScannedPackage(
            "debian", deb.name, deb.version, ecosystem, source, version or deb.version, is_foreign=is_foreign
        )


def _conda(components: Sequence[Component]) -> _Found:
    """Yield the image's conda packages under the names and versions that vulnerability advisories use for them.

    Handle each conda environment separately, since versions may differ.
    """
    owned, by_prefix = defaultdict(list), defaultdict(list)
    for one in components:
        if one.kind == "conda":
            by_prefix[posixpath.dirname(one.path)].append(one)
        elif is_condas(one):
            owned[one.owner].append(one)
    for packages in by_prefix.values():
        distributions = defaultdict[str, list[tuple[str, str]]](list)
        spellings: dict[tuple[str, str], tuple[str, str]] = {}
        for package in packages:
            for one in owned[package.path]:
                distributions[package.name].append(known := (canonicalize_name(one.name), _release(one, package)))
                spellings[known] = one.name, one.version
        for found in conda_contents(((package.name, package.version) for package in packages), distributions):
            if isinstance(found, ScannedPackage):
                found = replace(found, spelled=spellings.get((found.project, found.project_version)))
            yield found


def _release(distribution: Component, package: Component) -> str:
    """Return the version under which to search the advisories for a Python distribution in a conda package.

    A framework built from a git tag calls itself 1.11.0a0+git…, which sorts before 1.11.0, so use the conda package's
    version then.
    """
    return package.version if distribution.version.startswith(f"{package.version}a0") else distribution.version
