"""Finds Python distributions that are incompatible with each other, or with their Python."""

import posixpath
import re
from collections.abc import Iterator
from functools import cache

from packaging.markers import UndefinedComparison, UndefinedEnvironmentName
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from envkiln.base.formatting import and_more
from envkiln.base.markers import marker_environment
from envkiln.base.platforms import PLATFORMS
from envkiln.image.inventory import InstalledPackage
from envkiln.judge.audit.evidence.import_graph import is_for_another_python
from envkiln.judge.audit.evidence.known import is_dormant, is_optional
from envkiln.judge.audit.evidence.view import View
from envkiln.model.findings import Finding, Severity

IDS = ("numpy-abi", "unmet-requirement", "wrong-python")

_SITE = re.compile(r"(.*)/lib(?:64)?/python(\d+(?:\.\d+)?)t?/(?:site|dist)-packages")


def findings(view: View) -> Iterator[Finding]:
    yield from _numpy_abi(view)
    yield from _for_another_python(view)
    yield from _unmet_requirements(view)


def _for_another_python(view: View) -> Iterator[Finding]:
    """Yield findings for extensions that were compiled for another Python version.

    Some wheels ship one extension for each version, so skip an extension that has a usable counterpart.
    """
    groups: dict[str, list[str]] = {}
    for path in filter(is_for_another_python, view.tree.files):
        folder, name = posixpath.split(path)
        namesakes = (one for one in view.tree.names_in(folder) if one.startswith(name.partition(".")[0] + "."))
        usable = (
            one for one in namesakes if one.endswith((".so", ".py")) and not is_for_another_python(f"{folder}/{one}")
        )
        if not (any(usable) or is_dormant(path) or is_optional(path)):
            groups.setdefault(view.of_package(path) or folder, []).append(path)
    for paths in groups.values():
        imported = list(filter(view.import_graph.is_always_imported, paths))
        path, *others = paths = list(dict.fromkeys([*imported, *paths]))
        problem = f"it{view.of_package(path)} is compiled for another Python{and_more(paths)}: no import will find it"
        fix = "install the package with this Python, using pip, instead of copying it"
        yield Finding("wrong-python", "error" if imported else "warning", path, problem, fix, tuple(others))


def _numpy_abi(view: View) -> Iterator[Finding]:
    groups: dict[tuple[InstalledPackage, str], list[str]] = {}
    for path, binary in view.binaries.items():
        if binary.is_for_numpy_1 and (site := _site_of(view, path)):
            numpy = _visible_from(view, site).get("numpy")
            if numpy and not numpy.version.startswith(("0.", "1.")) and not is_optional(path):
                groups.setdefault((numpy, view.of_package(path) or posixpath.dirname(path)), []).append(path)
    for (numpy, _), paths in groups.items():
        problem = (
            f"it{view.of_package(paths[0])} was compiled against NumPy 1{and_more(paths)}, and {numpy} is installed: "
            "it will fail with `_ARRAY_API not found`"
        )
        fix = "pin numpy<2, or use a version that was built for NumPy 2"
        yield Finding("numpy-abi", "error", paths[0], problem, fix, tuple(paths[1:]))


def _unmet_requirements(view: View) -> Iterator[Finding]:
    """Yield the unmet requirements that `pip check` would report.

    conda and dpkg follow their own metadata, which often differs on purpose, so a problem among only their packages is
    a note.
    """
    for site in sorted({distribution.folder for distribution in view.distributions}):
        visible, markers = _visible_from(view, site), _markers(view, site)
        for package in (distribution for distribution in view.distributions if distribution.folder == site):
            unmet = [(need, visible.get(canonicalize_name(need.name))) for need in _needs(package, markers)]
            unmet = [(need, found) for need, found in unmet if not found or not _satisfies(found, need)]
            if not unmet:
                continue
            involved = [package, *(found for _, found in unmet if found)]
            severity: Severity = "warning" if any(map(view.is_pips, involved)) else "note"
            causes = (
                f"{need.name}{need.specifier} ({found.version if found else 'none'} is installed)"
                for need, found in unmet
            )
            problem = f"{package} requires {', '.join(causes)}: it may fail at import or in use, and `pip check` fails"
            yield Finding(
                "unmet-requirement",
                severity,
                package.record_path,
                problem,
                "resolve all requirements together, in one install",
            )


def _needs(package: InstalledPackage, markers: dict[str, str]) -> Iterator[Requirement]:
    for text in package.record.requires:
        if "extra ==" in text:
            continue
        try:
            need = _requirement(text)
            if not need.marker or need.marker.evaluate(markers):
                yield need
        except (InvalidRequirement, InvalidVersion, UndefinedComparison, UndefinedEnvironmentName):
            continue


_requirement = cache(Requirement)


def _satisfies(package: InstalledPackage, need: Requirement) -> bool:
    try:
        return need.specifier.contains(Version(package.version), prereleases=True)
    except InvalidVersion:
        return True


def _markers(view: View, site: str) -> dict[str, str]:
    version = _python_version(view, site)
    prefix = match[1] if (match := _SITE.fullmatch(site)) else ""
    pythons = (
        package.version
        for package in view.packages
        if (package.manager, package.name, package.folder) == ("conda", "python", prefix)
    )
    # A marker that names a patch version mostly works around its bugs, so treat an unknown patch version as the latest.
    full = next(pythons, f"{version}.99")
    machines = {platform.architecture: platform.machine for platform in PLATFORMS.values()}
    machine = machines.get(view.image.architecture, view.image.architecture)
    return marker_environment(full, machine) | {"python_version": version}


def _python_version(view: View, site: str) -> str:
    """Return the Python version that a site-packages folder is for.

    Debian's /usr/lib/python3 is for the default Python.
    """
    named = re.search(r"python(\d\.\d+)", site) or re.search(
        r"python(\d\.\d+)", view.tree.resolve("/usr/bin/python3") or ""
    )
    return named[1] if named else "3.12"


def _site_of(view: View, path: str) -> str | None:
    """Return the site-packages folder whose NumPy the binary at `path` would use, or None if that is unclear.

    A binary outside site-packages uses the NumPy of its own prefix, or else the image's only NumPy.
    """
    if match := re.match(r".*/(site|dist)-packages(?=/)", path):
        return match[0]
    sites = [distribution.folder for distribution in view.distributions if distribution.name == "numpy"]
    near = [site for site in sites if (match := _SITE.fullmatch(site)) and path.startswith(f"{match[1]}/lib/")]
    return next(iter(near or sites)) if len(near or sites) == 1 else None


def _visible_from(view: View, site: str) -> dict[str, InstalledPackage]:
    """Return the distributions that code in the folder `site` can import, by name.

    A conda prefix or a virtual environment is isolated. The other folders of one Python version see each other.
    """
    sites, version = {distribution.folder for distribution in view.distributions}, _python_version(view, site)
    shared = [] if _stands_alone(view, site) else [site for site in sites if _python_version(view, site) == version]
    if site.startswith("/usr/"):
        shared = [other for other in shared if not _stands_alone(view, other)]
    # /usr/local comes before /usr on sys.path, so its packages override even those of `site` itself.
    order = sorted({site, *shared}, key=lambda folder: (not folder.startswith("/usr/lib"), folder == site, folder))
    return {package.name: package for folder in order for package in view.distributions if package.folder == folder}


def _stands_alone(view: View, site: str) -> bool:
    config = view.tree.file(f"{match[1]}/pyvenv.cfg") if (match := _SITE.fullmatch(site)) else None
    return not re.search(r"include-system-site-packages *= *true", config.text) if config else view.is_conda(site)
