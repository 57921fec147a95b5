"""Decides what to test in an image: its axes, its own checks, and the packages that were requested."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from packaging.utils import canonicalize_name

from envkiln.base.archives.trees import resolved
from envkiln.base.versions import series
from envkiln.cuda.variables import declared_cuda
from envkiln.image.inventory import InstalledPackage, inventory_of
from envkiln.image.labels import uses_of
from envkiln.image.oci import Image
from envkiln.image.own_records import own_records
from envkiln.image.unpacked import Root
from envkiln.judge.testing.distribution import Distributions, distributions_in
from envkiln.judge.testing.package import TestedPackage
from envkiln.judge.testing.start import Expectations, expectations_of
from envkiln.model.closure import packages_by_name
from envkiln.model.editions import newest_edition
from envkiln.model.facts import frameworks
from envkiln.model.lock import Lock
from envkiln.model.paths import RECORDS, SYSTEM_PATH
from envkiln.plan.packages import python_of
from envkiln.spec.cell import Cell
from envkiln.spec.language.document import Text
from envkiln.spec.language.model import ABSENT
from envkiln.spec.language.requirements import requirement_name
from envkiln.spec.language.source import Check
from envkiln.spec.pip_sources import named_directs

_SITE = re.compile(r".*/python(3\.\d+|3)t?/(?:site|dist)-packages")


@dataclass(frozen=True)
class Subject:
    name: str
    image: Image
    root: Root
    matrix: Path
    """The matrix file. The user's own profiles are beside it."""
    axes: Mapping[str, str]
    packages: list[TestedPackage]
    distributions: Distributions
    tried: frozenset[str]
    """The names of the distributions whose smoke-test scripts, from calls/ or calls.yaml, are run."""
    edition: int = field(default_factory=newest_edition)
    checks: Mapping[Text, Check] = field(default_factory=dict)
    is_for_any_uid: bool = True
    of_its_command: Expectations = field(default_factory=Expectations)
    cell: Cell | None = None


def subject_of_cell(cell: Cell, lock: Lock, image: Image, root: Root) -> Subject:
    python, locked = python_of(cell, lock), packages_by_name(lock)
    site = f"{python.prefix}/{python.site_packages}"
    names = {*_requested(cell, lock), *(frameworks()[axis].distribution for axis in cell.frameworks)}
    names = {(locked[name].replaced_by or name) if name in locked else name for name in names}
    installed = inventory_of(root.tree)
    packages = {one.name: one for one in _tested(names, installed, [site])}
    # If pip's metadata is missing, import the package by name to see whether its files are missing too.
    for name in names.intersection(wheel.name for wheel in lock.pypi) - packages.keys():
        packages[name] = TestedPackage(name, site, (f"{site}/{name.replace('-', '_')}.py",))
    testable = [packages[name] for name in sorted(packages) if packages[name].tops or packages[name].commands]
    # For a conda metapackage with no files, such as opencv or dask, test its dependencies instead.
    empty = (one.name for one in installed if one.manager == "conda" and not one.files and one.name in names)
    names |= {_name(need, lock) for name in list(empty) if name in locked for need in locked[name].needs}
    distributions, matrix = distributions_in(installed, [site], root.path), cell.environment.origin.file
    return Subject(
        cell.name,
        image,
        root,
        matrix,
        cell.axes,
        testable,
        distributions,
        distributions.named(names),
        cell.edition,
        cell.spec.checks,
        of_its_command=expectations_of(cell),
        cell=cell,
    )


def subject_of_image(name: str, image: Image, root: Root, matrix: Path) -> Subject:
    """Return what to test in an image that need not belong to this project.

    Its frameworks are always tested. If envkiln built the image, also test the packages that its matrix requested,
    which are listed in the image's spec.json. Otherwise also test the packages that no other package requires.
    """
    installed = inventory_of(root.tree)
    sites = _sites_of_its_python(image, root, installed)
    distributions = distributions_in(installed, sites, root.path)
    versions = {axis: distributions.by_name.get(framework.distribution) for axis, framework in frameworks().items()}
    python = next((found[1] for site in sites if (found := _SITE.fullmatch(site))), ABSENT)
    axes = {axis: series(found.version) if found else ABSENT for axis, found in versions.items()}
    axes |= {"python": python, "cuda": declared_cuda(image.env) or ABSENT, "platform": image.platform}
    if text := own_records(image).get(f"{RECORDS}/spec.json"):
        names = {
            requirement_name(line.rpartition("::")[2]) for key in ("conda", "pip") for line in json.loads(text)[key]
        }
    else:
        requirements = (line for one in distributions.by_name.values() for line in one.requires if "extra" not in line)
        names = distributions.by_name.keys() - set(map(requirement_name, requirements))
    names |= {found.name for found in versions.values() if found}
    packages = [one for one in _tested(names, installed, sites) if one.tops or one.commands]
    tried, is_for_any_uid = distributions.named(names), "any-uid" in uses_of(image)
    return Subject(name, image, root, matrix, axes, packages, distributions, tried, is_for_any_uid=is_for_any_uid)


def _sites_of_its_python(image: Image, root: Root, installed: Iterable[InstalledPackage]) -> list[str]:
    folders = image.env.get("PATH", SYSTEM_PATH).split(":")
    prefixes = (one.removesuffix("/bin") for one in folders if resolved(f"{one}/python3", root.tree) in root.tree)
    if (prefix := next(prefixes, None)) is None:
        return []
    start = ("/usr/lib/", "/usr/local/lib/") if prefix in ("", "/usr") else (f"{prefix}/lib",)
    sites = {one.folder for one in installed if one.manager == "pip" and one.folder.startswith(start)}
    return sorted(filter(_SITE.fullmatch, sites), reverse=True)


def _tested(names: Iterable[str], installed: list[InstalledPackage], sites: list[str]) -> Iterator[TestedPackage]:
    """Yield the installed packages that have these names.

    If conda installed one, use conda's more complete list of files.
    """
    of_conda = [one for one in installed if one.manager == "conda" and any(s.startswith(one.folder) for s in sites)]
    by_name = {str(canonicalize_name(one.name)): one for one in of_conda if one.files}
    for one in (one for one in installed if one.manager == "pip" and one.folder in sites):
        by_name[one.name] = next((owner for owner in of_conda if one.record_path in owner.files), one)
    for name in sorted(names):
        if found := by_name.get(canonicalize_name(name)):
            site = next((site for site in sites if any(path.startswith(site) for path in found.files)), sites[0])
            requires = (line for one in installed if one.record_path in found.files for line in one.record.requires)
            yield TestedPackage(name, site, tuple(found.files), any("extra" in line for line in requires))


def _requested(cell: Cell, lock: Lock) -> set[str]:
    lines = [*cell.spec.conda, *cell.spec.pip.wanted]
    copies = {path for one in cell.translations if one.file.is_freeze for path in one.file.paths}
    typed = {_name(line, lock) for line in lines if line.origin.file not in copies}
    # A freeze file also lists indirect dependencies, some of which can't be imported alone, so skip those.
    needed = {_name(name, lock) for package in packages_by_name(lock).values() for name in package.needs}
    copied = {_name(line, lock) for line in lines if line.origin.file in copies} - needed
    return {*typed, *copied, *cell.spec.sources, *(name for name, _ in named_directs(cell, lock))}


def _name(line: str, lock: Lock) -> str:
    """Return the lock's name for the package in a requirement line.

    An imported conda line may have been solved from PyPI.
    """
    name = re.split(r"[\s=<>!~\[;]", line.lower().rpartition("::")[2])[0]
    is_condas = any(package.name == name for package in lock.conda)
    return name if is_condas else lock.rules.imports.pypi_names.get(name) or canonicalize_name(name)
