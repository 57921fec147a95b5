"""Tracks which packages a cell inherits from its parent image, and plans the layer that removes outdated ones."""

from dataclasses import dataclass
from functools import cached_property

from envkiln.model.lock import CondaPackage, Deb, Lock, Package
from envkiln.plan.recipes import Removal, Stack
from envkiln.spec.parent import Parent


@dataclass(frozen=True)
class Inherited:
    parent: Parent

    @cached_property
    def debs(self) -> list[Deb]:
        return self.parent.shipped_debs

    def has(self, package: Package) -> bool:
        return _identity(package) in self._packages

    def removal(self, lock: Lock, prefix: str, site_packages: str, below: Stack) -> Stack:
        staying = set(map(_identity, _packages_of(lock)))
        gone = [package for identity, package in self._packages.items() if identity not in staying]
        conda = tuple(package.name for package in gone if isinstance(package, CondaPackage))
        wheels = tuple(package.name for package in gone if not isinstance(package, CondaPackage))
        return (
            (Removal("without the packages that moved", lock.rules, conda, prefix, wheels, site_packages, below),)
            if gone
            else ()
        )

    @cached_property
    def _packages(self) -> dict[tuple[str, bool], Package]:
        return {_identity(package): package for package in _packages_of(self.parent.lock)}


def _packages_of(lock: Lock) -> list[Package]:
    return [*lock.conda, *lock.pypi]


def _identity(package: Package) -> tuple[str, bool]:
    return package.sha256, bool(package.replaced_by)
