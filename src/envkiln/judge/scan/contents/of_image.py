"""What an image holds, by the records of its package managers."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from envkiln.base.archives.entry import Tree
from envkiln.base.archives.trees import resolved
from envkiln.image.embedded import embedded_in
from envkiln.image.inventory import InstalledPackage
from envkiln.judge.scan.contents.conda import conda_contents
from envkiln.judge.scan.contents.packages import ScanContents, ScannedPackage, Uncovered, gathered
from envkiln.judge.scan.data.advisories import DEBIAN
from envkiln.judge.scan.data.index import PYPI

_Found = Iterator[ScannedPackage | Uncovered]


def contents_of_image(tree: Tree, installed: Sequence[InstalledPackage]) -> ScanContents:
    embedded = (
        Uncovered(package.kind, "only PyPI's and Debian's advisories are read", (package.name,))
        for _, package in embedded_in(tree)
    )
    return gathered([*_system(tree, installed), *_python_and_conda(installed), *embedded])


def conda_owners(installed: Sequence[InstalledPackage]) -> dict[InstalledPackage, InstalledPackage]:
    """For each Python distribution that a conda package installed, that package. Vendored ones stand alone."""
    importable = (package for package in installed if package.folder.endswith("/site-packages"))
    distributions = {package.record_path: package for package in importable}
    conda = (package for package in installed if package.manager == "conda")
    return {distributions[path]: owner for owner in conda for path in distributions.keys() & owner.files.keys()}


def text_at(path: str, tree: Tree) -> str:
    entry = tree.get(resolved(path.lstrip("/"), tree))
    return entry.read().decode(errors="replace") if entry else ""


def _system(tree: Tree, installed: Sequence[InstalledPackage]) -> _Found:
    release = text_at("etc/os-release", tree) or text_at("usr/lib/os-release", tree)
    values = dict(re.findall(r"""^(\w+)=["']?([^"'\n]*)""", release, re.MULTILINE))
    debs = [package for package in installed if package.manager == "dpkg"]
    if values.get("ID") != "debian" or not (number := values.get("VERSION_ID")):
        system = values.get("PRETTY_NAME") or values.get("ID") or "not named in /etc/os-release"
        reason = f"the system is {system}, and only Debian's numbered releases are covered"
        yield Uncovered("system", reason, tuple(deb.name for deb in debs))
        return
    if not debs:
        yield Uncovered("system", "dpkg's list of packages is missing")
    for deb in debs:
        source, _, version = (deb.record.source or deb.name).partition("@")
        yield ScannedPackage("debian", deb.name, deb.version, f"{DEBIAN}:{number}", source, version or deb.version)


def _python_and_conda(installed: Sequence[InstalledPackage]) -> _Found:
    owners = conda_owners(installed)
    by_prefix = defaultdict[str, dict[str, list[tuple[str, str]]]](lambda: defaultdict(list))
    # Debian patches its Python packages and keeps their versions, so its own advisories speak for them.
    from_debian = {path for package in installed if package.manager == "dpkg" for path in package.files}
    for package in installed:
        if owner := owners.get(package):
            by_prefix[owner.folder][owner.name].append((package.name, _release(package.version, owner.version)))
        elif package.manager == "pip" and package.record_path not in from_debian:
            yield ScannedPackage("pypi", package.name, package.version, PYPI, package.name, package.version)
    conda = [package for package in installed if package.manager == "conda"]
    for prefix in {package.folder for package in conda}:
        packages = [(package.name, package.version) for package in conda if package.folder == prefix]
        yield from conda_contents(packages, by_prefix[prefix])


def _release(version: str, conda_version: str) -> str:
    """Frameworks that are built from a tag call themselves 1.11.0a0+git…, which would sort before the release."""
    return conda_version if version.startswith(f"{conda_version}a0") else version
