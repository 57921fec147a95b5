"""Follows the dependencies among packages that are already locked."""

import re
from collections.abc import Iterable, Sequence

from packaging.utils import canonicalize_name

from envkiln.model.editions import Edition
from envkiln.model.lock import CondaPackage, Deb, Lock, Package


def base_names(edition: Edition, os: str, among: Iterable[Deb]) -> list[str]:
    release = edition.debian.get(os)
    own = (deb.name for deb in among if deb.in_the_base or (release and deb.essential))
    return [*(release.base if release else ()), *own]


def debian_closure(names: Iterable[str], among: Sequence[Deb], installed: Iterable[Deb] = ()) -> list[Deb]:
    """Return the packages from `among` that must be added to `installed` for the named packages to work."""
    providers = {name: deb for deb in reversed(among) for name in _names(deb.provides.split(","))}
    providers |= {deb.name: deb for deb in among}
    satisfied = {name for deb in installed for name in _offers(deb)}
    added: list[Deb] = []
    # Search breadth first, so that a package in `names` wins over other providers of the same virtual package.
    pending = [[name.partition("=")[0]] for name in sorted(names)]
    for alternatives in pending:
        if satisfied.isdisjoint(alternatives):
            deb = next((providers[name] for name in alternatives if name in providers), None)
            if deb:
                added.append(deb)
                satisfied.update(_offers(deb))
                pending += (_names(group.split("|")) for group in deb.depends.split(","))
    return sorted(added, key=lambda deb: deb.name)


def _offers(deb: Deb) -> list[str]:
    return [deb.name, *_names(deb.provides.split(","))]


def _names(relations: Iterable[str]) -> list[str]:
    return [re.split(r"[\s:(]", relation.strip())[0] for relation in relations if relation.strip()]


def packages_by_name(lock: Lock) -> dict[str, Package]:
    """Return the lock's conda packages and wheels by name. A conda package is also listed under its PyPI names."""
    conda: dict[str, Package] = {package.name: package for package in lock.conda}
    aliases = {distribution.name: conda[distribution.by] for distribution in lock.provided if distribution.by in conda}
    return conda | aliases | {package.name: package for package in lock.pypi}


def package_closure(names: Iterable[str], lock: Lock) -> list[Package]:
    """Return the named packages and all of their transitive dependencies."""
    conda, anywhere = {package.name: package for package in lock.conda}, packages_by_name(lock)
    wheels = {package.name: package for package in lock.pypi}
    found: dict[str, Package] = {}
    pending = [anywhere.get(name) or anywhere.get(canonicalize_name(name)) for name in names]
    for package in pending:
        if package and package.replaced_by:
            pending.append(wheels.get(package.replaced_by))
        elif package and package.sha256 not in found:
            found[package.sha256] = package
            index = conda if isinstance(package, CondaPackage) else anywhere
            pending += (index.get(name) for name in package.needs)
    return sorted(found.values(), key=lambda package: package.name)


def dependencies_first(packages: Iterable[CondaPackage]) -> list[CondaPackage]:
    """Sort packages so that each follows its dependencies, which is the order in which link scripts run.

    `graphlib` can't do this, because conda packages have dependency cycles.
    """
    pending = {package.name: package for package in packages}
    ordered: list[CondaPackage] = []

    def visit(name: str) -> None:
        if package := pending.pop(name, None):
            for needed in package.needs:
                visit(needed)
            ordered.append(package)

    for name in sorted(pending):
        visit(name)
    return ordered
