"""Python distributions that don't fit each other."""

import posixpath
import re
from collections.abc import Iterator
from functools import cache

from packaging.markers import UndefinedComparison, UndefinedEnvironmentName
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from envkiln.audit.findings import Finding, Severity, and_more
from envkiln.audit.packages import Package
from envkiln.audit.view import View, is_listed
from envkiln.platforms import PLATFORMS

_SITE = re.compile(r"(.*)/lib(?:64)?/python(\d+(?:\.\d+)?)t?/(?:site|dist)-packages")


def numpy_abi(view: View) -> Iterator[Finding]:
    groups: dict[tuple[Package, str], list[str]] = {}
    for path, binary in view.binaries.items():
        if binary.is_for_numpy_1 and (site := _site_of(view, path)):
            numpy = _visible_from(view, site).get("numpy")
            if numpy and not numpy.version.startswith(("0.", "1.")) and not is_listed("optional_binaries", path):
                groups.setdefault((numpy, view.of_package(path) or posixpath.dirname(path)), []).append(path)
    for (numpy, _), paths in groups.items():
        problem = (
            f"it{view.of_package(paths[0])} was compiled against NumPy 1{and_more(paths)}, and {numpy} is installed: "
            "it will fail with `_ARRAY_API not found`"
        )
        fix = "pin numpy<2, or use a release that was built for NumPy 2"
        yield Finding("numpy-abi", "error", paths[0], problem, fix, tuple(paths[1:]))


def unmet_requirements(view: View) -> Iterator[Finding]:
    """As `pip check` finds them. conda and dpkg go by their own metadata, which often differs on purpose."""
    for site in sorted({each.folder for each in view.distributions}):
        visible, markers = _visible_from(view, site), _markers(view, site)
        for package in (each for each in view.distributions if each.folder == site):
            unmet = [(each, visible.get(canonicalize_name(each.name))) for each in _needs(package, markers)]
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
                package.record,
                problem,
                "resolve all requirements together, in one install",
            )


def _needs(package: Package, markers: dict[str, str]) -> Iterator[Requirement]:
    for text in package.requires:
        if "extra ==" in text:
            continue
        try:
            need = _requirement(text)
            if not need.marker or need.marker.evaluate(markers):
                yield need
        except (InvalidRequirement, InvalidVersion, UndefinedComparison, UndefinedEnvironmentName):
            continue


_requirement = cache(Requirement)


def _satisfies(package: Package, need: Requirement) -> bool:
    try:
        return need.specifier.contains(Version(package.version), prereleases=True)
    except InvalidVersion:
        return True


def _markers(view: View, site: str) -> dict[str, str]:
    """All are given, or this host's would be used."""
    version = _python_version(view, site)
    prefix = match[1] if (match := _SITE.fullmatch(site)) else ""
    pythons = (
        each.version for each in view.packages if (each.manager, each.name, each.folder) == ("conda", "python", prefix)
    )
    # Requirements that name a patch release mostly work round its bugs, so an unknown one counts as the last.
    full = next(pythons, f"{version}.99")
    machines = {each.architecture: each.machine for each in PLATFORMS.values()}
    return {
        "python_version": version,
        "python_full_version": full,
        "implementation_version": full,
        "implementation_name": "cpython",
        "platform_python_implementation": "CPython",
        "platform_machine": machines.get(view.subject.architecture, view.subject.architecture),
        "platform_system": "Linux",
        "platform_release": "6.0",
        "platform_version": "",
        "sys_platform": "linux",
        "os_name": "posix",
        "extra": "",
    }


def _python_version(view: View, site: str) -> str:
    """Debian's /usr/lib/python3 is for whichever is the default."""
    named = re.search(r"python(\d\.\d+)", site) or re.search(
        r"python(\d\.\d+)", view.tree.resolve("/usr/bin/python3") or ""
    )
    return named[1] if named else "3.12"


def _site_of(view: View, path: str) -> str | None:
    """For a library of a conda prefix, that prefix's. Elsewhere, that of the only NumPy."""
    if match := re.match(r".*/(site|dist)-packages(?=/)", path):
        return match[0]
    sites = [each.folder for each in view.distributions if each.name == "numpy"]
    near = [site for site in sites if (match := _SITE.fullmatch(site)) and path.startswith(f"{match[1]}/lib/")]
    return next(iter(near or sites)) if len(near or sites) == 1 else None


def _visible_from(view: View, site: str) -> dict[str, Package]:
    """A conda prefix or a virtual environment stands alone. Other folders of one Python see each other."""
    sites, version = {each.folder for each in view.distributions}, _python_version(view, site)
    shared = [] if _stands_alone(view, site) else [each for each in sites if _python_version(view, each) == version]
    if site.startswith("/usr/"):
        shared = [each for each in shared if not _stands_alone(view, each)]
    # /usr/local comes before /usr on sys.path, and so hides a folder's own packages too.
    order = sorted({site, *shared}, key=lambda each: (not each.startswith("/usr/lib"), each == site, each))
    return {package.name: package for each in order for package in view.distributions if package.folder == each}


def _stands_alone(view: View, site: str) -> bool:
    config = view.tree.file(f"{match[1]}/pyvenv.cfg") if (match := _SITE.fullmatch(site)) else None
    return not re.search(r"include-system-site-packages *= *true", config.text) if config else view.is_conda(site)
