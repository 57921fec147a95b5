"""Chooses the packages that a slim cell leaves out. Its lock still pins them, since the build needs them."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from envkiln.base.globs import is_among
from envkiln.model.closure import base_names, debian_closure, packages_by_name
from envkiln.model.lock import Deb, Lock
from envkiln.model.slim_rules import SlimFiles, SlimRules
from envkiln.spec.cell import Cell
from envkiln.spec.language.requirements import requirement_name


@dataclass(frozen=True)
class SlimChoice:
    cell: Cell
    lock: Lock
    rules: SlimRules

    @cached_property
    def debian(self) -> frozenset[str]:
        """The names of the Debian packages that are left out.

        Empty with a base image, whose system is never changed.
        """
        rules = self.rules
        if self.lock.base or not {*rules.debian_installers}.isdisjoint(name.partition("=")[0] for name in self._apt):
            return frozenset()
        needed = {deb.name for deb in debian_closure(self._apt, self.lock.debian)} - {*rules.debian_installers}
        if self._apt or self.cell.spec.run:
            needed.update(rules.debian_for_scripts)
        return frozenset(deb.name for deb in self._debs if is_among(deb.name, rules.debian)) - needed

    @cached_property
    def conda(self) -> frozenset[str]:
        """The names of the conda packages that are left out."""
        spec, lock = self.cell.spec, self.lock
        named = {requirement_name(line.rpartition("::")[2]) for line in (*spec.conda, *spec.pip.wanted)}
        # With `pip_dependencies_of`, the project itself is installed when the container starts, so keep pip.
        named |= {"pip", "wheel"} if spec.pip_dependencies_of else set()
        gone = {
            package.name
            for package in lock.conda
            if is_among(package.name, self.rules.conda)
            and requirement_name(package.name) not in named
            and not (self.compiles and is_among(package.name, self.rules.for_compiling))
        }
        by_name = packages_by_name(lock)
        while True:
            # Ignore Python's own dependencies: it needs its linker only to build extensions.
            staying = (one for one in (*lock.conda, *lock.beside_conda) if one.name not in {*gone, "python"})
            if not (needed := gone & {by_name[need].name for one in staying for need in one.needs if need in by_name}):
                return frozenset(gone)
            gone -= needed

    @cached_property
    def compiles(self) -> bool:
        """Whether a program in the image, or a step, may run a compiler."""
        names = [*(deb.name for deb in self._debs), *(package.name for package in self.lock.conda)]
        return "compile" in self.cell.spec.uses or any(is_among(name, self.rules.compilers) for name in names)

    def files(self, gone: Iterable[str], *, keeps_headers: bool = False) -> SlimFiles:
        """Return the patterns for the files that `slim` removes from a package or keeps.

        `gone` names packages that are left out entirely. Files that only serve those are removed too.
        """
        rules = self.rules
        remains = (paths for glob, paths in rules.remains.items() if any(is_among(name, [glob]) for name in gone))
        for_compilers = () if self.compiles else (*rules.static_libraries, *(() if keeps_headers else rules.headers))
        return rules.files.also_without([*for_compilers, *(path for paths in remains for path in paths)])

    @property
    def _apt(self) -> list[str]:
        return [*self.cell.spec.feature_apt, *self.cell.spec.apt, *self.lock.needed_apt]

    @cached_property
    def _debs(self) -> list[Deb]:
        """The Debian packages of the full image. This excludes the lock's toolchain packages, which no image gets."""
        lock = self.lock
        return debian_closure([*base_names(lock.rules, lock.os, lock.debian), *self._apt], lock.debian)


def slim_choice(cell: Cell | None, lock: Lock) -> SlimChoice | None:
    return SlimChoice(cell, lock, lock.rules.slim) if cell and cell.spec.slim and lock.rules.slim else None


def without_slimmed_conda(cell: Cell | None, lock: Lock) -> Lock:
    """Return a copy of `lock` without the conda packages that `slim` leaves out of the image."""
    if not (choice := slim_choice(cell, lock)):
        return lock
    conda = tuple(package for package in lock.conda if package.name not in choice.conda)
    provided = tuple(distribution for distribution in lock.provided if distribution.by not in choice.conda)
    return lock.model_copy(update={"conda": conda, "provided": provided})
