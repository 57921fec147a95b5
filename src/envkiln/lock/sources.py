"""Pins the code of each source, and the tools that build it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from urllib.parse import urlsplit

from envkiln.base.archives.spool import Spool
from envkiln.base.errors import suggest
from envkiln.base.secrets import without_credentials
from envkiln.lock.base_image import BaseImage
from envkiln.lock.code_needs import needs_of
from envkiln.lock.conda import CondaSolver, Unsolvable
from envkiln.lock.debian import upstream_tarball
from envkiln.lock.moves import Moves
from envkiln.lock.nvcc import choose_nvcc
from envkiln.lock.provided import Provided
from envkiln.lock.pypi import PyPISolver
from envkiln.lock.python import traps_of
from envkiln.lock.request import Update, code_request
from envkiln.model.closure import package_closure, packages_by_name
from envkiln.model.facts import builder_packages
from envkiln.model.lock import BASE_IMAGE, CondaPackage, Lock, LockedSource, Package, PyPIPackage, Tarball
from envkiln.spec.cell import Cell
from envkiln.spec.document import Text
from envkiln.spec.local_inputs import local_code, patch_hashes
from envkiln.spec.sm import sm_targets
from envkiln.spec.source import Source, Toolchain
from envkiln.spec.source_order import build_order, image_packages_of, source_named
from envkiln.store.fetch import git
from envkiln.store.fetch.code import fetched_code
from envkiln.store.fetch.fetcher import Fetcher

_PACKAGING_TOOLS = ("setuptools", "wheel", "packaging")
"""A build takes its own of these, though the image has them too."""


@dataclass(frozen=True)
class SourceLocker:
    cell: Cell
    packages: Lock
    """The new lock, so far with the image's packages alone."""
    old: Lock
    update: Update
    moves: Moves
    conda: CondaSolver
    pypi: PyPISolver
    fetcher: Fetcher
    base: BaseImage | None

    def lock_all(self, sdists: Sequence[PyPIPackage]) -> tuple[LockedSource, ...]:
        """In the order of building."""
        pinned = [LockedSource(name=sdist.name, sdist=sdist) for sdist in sdists]
        pinned += (self._pin_code(name, self.cell.spec.sources[name]) for name in build_order(self.cell))
        return tuple(self._with_tools(source, *source_named(self.cell, source.name)) for source in pinned)

    def _previous(self, name: str) -> LockedSource:
        return next((source for source in self.old.sources if source.name == name), LockedSource(name=name))

    def _pin_code(self, name: str, source: Source) -> LockedSource:
        previous, asked = self._previous(name), code_request(source)
        pin = LockedSource(name=name, asked=asked, patches=patch_hashes(source))
        is_kept = asked == previous.asked and name not in self.update and name not in self.moves.repositories
        code: dict[str, object]
        if is_kept and previous.sdist and self.moves.indexes:
            same = self.pypi.newest_sdist(f"{previous.sdist.name}=={previous.sdist.version}")
            code = {
                "sdist": previous.sdist
                if same and same.sha256 == previous.sdist.sha256
                else same or self._sdist(source)
            }
        elif is_kept:
            code = {key: getattr(previous, key) for key in ("commit", "tarball", "sdist", "debian")}
        elif source.git and source.ref:
            code = {"commit": git.resolve_ref(source.git, source.ref)}
        elif source.url and source.sha256:
            code = {
                "tarball": Tarball(
                    file=urlsplit(without_credentials(source.url)).path.rpartition("/")[2], sha256=source.sha256
                )
            }
        elif source.sdist:
            code = {"sdist": self._sdist(source)}
        elif source.debian:
            code = {"debian": upstream_tarball(self.cell, source.debian, self.fetcher.cache)}
        else:
            code = {}
        return pin.model_copy(update=code)

    def _sdist(self, source: Source) -> PyPIPackage:
        assert source.sdist
        if found := self.pypi.newest_sdist(source.sdist):
            return found
        hint = "check the name and the version, or take the code from `git` or `url`"
        raise self.cell.error(f"finds no sdist of {source.sdist}", hint=hint, at=source.sdist)

    def _with_tools(self, pin: LockedSource, name: Text, source: Source) -> LockedSource:
        toolchain, previous = source.toolchain or Toolchain(), self._previous(name)
        with self.fetcher.cache.scratch() as scratch, Spool(scratch) as spool:
            code = fetched_code(pin.archive, source.git, pin.commit, source.only, self.fetcher, spool)
            code |= local_code(source)
            needs = needs_of(self.cell, name, source, code)
        apt: list[str] = [*(builder_packages()[source.builder] if needs.compiler else ()), *toolchain.apt]
        if source.patches:
            apt.append("patch")
        specs: list[str] = [*toolchain.conda]
        nvcc = None
        if source.cuda and self.cell.cuda:
            sm_targets(self.cell)
            kept = None if self.update.everything else previous.nvcc
            nvcc, more_apt, more_specs = choose_nvcc(self.cell, name, toolchain, self.base, kept, self.fetcher.cache)
            apt, specs = [*apt, *more_apt], [*specs, *more_specs]
        try:
            conda = self._conda_tools(specs, previous)
            pypi = self._python_tools([*needs.requirements, *toolchain.pip], self._against(name, source), previous)
        except Unsolvable as error:
            hint = f"change `toolchain` under `sources: {name}`, or take the package from conda-forge"
            raise self.cell.error(f"can't get the tools that build {name}: {error}", hint=hint, at=name) from None
        return pin.model_copy(update={"nvcc": nvcc, "apt": tuple(sorted(set(apt))), "conda": conda, "pypi": pypi})

    def _against(self, name: str, source: Source) -> list[Package]:
        names = image_packages_of(self.cell, source, self.packages)
        # A build sees all of the base anyway.
        for package in names if not self.cell.spec.base_python else ():
            if not package_closure([package], self.packages):
                nearest = suggest(package, [*packages_by_name(self.packages), *self.cell.spec.sources], listing=False)
                hint = f"{nearest} (it must be among the cell's packages or sources)"
                raise self.cell.error(
                    f"builds {name} against '{package}', which it doesn't have", hint=hint, at=package
                )
        return package_closure(names, self.packages)

    def _conda_tools(self, specs: Sequence[str], previous: LockedSource) -> tuple[CondaPackage, ...]:
        return replace(self.conda, preferred=self.update.keeping(previous.conda)).solve(specs) if specs else ()

    def _python_tools(
        self, requirements: Sequence[str], against: Sequence[Package], previous: LockedSource
    ) -> tuple[PyPIPackage, ...]:
        if not requirements:
            return ()
        conda = {package.name for package in against if isinstance(package, CondaPackage)}
        seen = [
            distribution
            for distribution in self.packages.provided
            if distribution.by in conda or distribution.by == BASE_IMAGE
        ] + [package for package in against if isinstance(package, PyPIPackage)]
        provided = {
            distribution.name: Provided(distribution.name, distribution.version, distribution.name, [])
            for distribution in seen
        }
        solver = replace(
            self.pypi,
            provided={name: distribution for name, distribution in provided.items() if name not in _PACKAGING_TOOLS},
            preferred=self.update.keeping(previous.pypi),
            wheels_only=True,
        )
        return solver.solve(requirements, [spec for trap in traps_of(against) for spec in trap.constraints])
