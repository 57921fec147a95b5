"""Adds the NVIDIA libraries that a CUDA cell's wheels link to or open by name, in a place where the loader finds them.

conda's package is preferred: it matches the cell's CUDA, and conda's Python searches its own `lib` folder. Otherwise
NVIDIA's wheel is used. The loader doesn't search a wheel's folder, so that folder goes on LD_LIBRARY_PATH.
"""

import posixpath
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from envkiln.base.versions import major
from envkiln.cuda.libraries import GpuBinary, Soname, cuda_majors_of, wanted_by
from envkiln.lock.environment.conda_environment import CondaEnvironment
from envkiln.lock.environment.conda_request import CondaRequest
from envkiln.lock.pip.candidate import Candidate
from envkiln.lock.pip.fit import CudaFit
from envkiln.lock.pip.solver import PipSolution, PipSolver, asked_versions
from envkiln.lock.pip.wheels import Linkage, contents_of
from envkiln.lock.system.base_image import BaseImage
from envkiln.model.facts import framework_of
from envkiln.spec.cell import Cell

_CONDA_TARGETS = {"x86_64": "x86_64-linux", "aarch64": "sbsa-linux"}


class _Resolver(Protocol):
    """The attributes of `EnvironmentResolver` that this module reads: the cell, its solvers and pip's solution."""

    cell: Cell
    conda: CondaEnvironment
    pip: PipSolver
    fit: CudaFit
    requested: frozenset[str]

    @property
    def installed(self) -> PipSolution: ...


class _LibraryNeed(NamedTuple):
    wheel: Candidate
    soname: Soname
    cuda: int
    """The CUDA major version that the wheel is built for, which may be older than the cell's."""
    has_runpath: bool
    follows_a_framework: bool
    """Whether the wheel depends on a framework. A framework loads its own copies of the libraries first."""

    @property
    def project(self) -> str:
        return self.soname.library.project(self.cuda)

    @property
    def requirement(self) -> str:
        return f"{self.project}=={self.soname.major}.*"

    @property
    def cause(self) -> str:
        return f"{self.wheel.name} needs {self.soname.text}"


@dataclass
class GpuLibraries:
    resolver: _Resolver
    base: BaseImage | None
    _tried: set[str] = field(default_factory=set)
    _added: dict[str, str] = field(default_factory=dict)
    """The reason for adding each NVIDIA library package to the cell, by package name."""

    def add_missing(self) -> bool:
        """Request the NVIDIA libraries that are still missing, and return whether anything was added."""
        if not self.resolver.cell.rules.needed_settings:
            return False
        lacking = [one for one in self._demands() if not (one.soname.library.optional or self._has(one))]
        of_conda = [one for one in lacking if self._may_come_from_conda(one)]
        if self._has_nvidias_wheels and [one for one in lacking if self._add_wheel(one)]:
            return True
        # One solve usually adds all the libraries. If it fails, try them one at a time.
        if self._add_from_conda(of_conda) or any(self._add_from_conda([one]) for one in of_conda):
            return True
        return bool([one for one in lacking if self._add_wheel(one)])

    def folders(self, site_packages: str) -> list[str]:
        """Return the folders to put on LD_LIBRARY_PATH, so that the cell's wheels find NVIDIA's libraries."""
        cell, found = self.resolver.cell, []
        for demand in self._demands():
            if self._conda_has(demand) and self._reaches_conda(demand):
                if demand.has_runpath and not demand.follows_a_framework:
                    found.append(f"{cell.conda_prefix}/targets/{_CONDA_TARGETS[cell.platform.machine]}/lib")
            elif (folder := self._folder_in_a_wheel(demand)) and not self._is_loaded_by_a_framework(demand):
                found.append(f"{site_packages}/{folder}")
        return sorted(set(found))

    def notes(self) -> Iterator[str]:
        has = {*self.resolver.installed, *(package.name for package in self.resolver.conda.packages)}
        yield from (f"{name} is added, since {cause}" for name, cause in self._added.items() if name in has)
        lacking = {(one.wheel.name, one.project): one for one in self._demands() if not self._has(one)}
        for demand in lacking.values():
            library = demand.soname.library
            if library.optional:
                line = f"conda: [{library.conda}]" if self._may_come_from_conda(demand) else f"pip: [{demand.project}]"
                yield f"{demand.cause} for some features; add `{line}` if you use them"
            elif not self.resolver.cell.rules.needed_settings:
                yield f"{demand.cause}; to add it, run `envkiln lock --upgrade --update {demand.wheel.name}`"
            else:
                yield f"{demand.cause}, and no {library.title} {demand.soname.major} is compatible with the cell"

    def _demands(self) -> Iterator[_LibraryNeed]:
        resolver = self.resolver
        if not resolver.cell.cuda:
            return
        own = major(resolver.cell.cuda)
        stated: dict[str, list[GpuBinary]] = {}
        versions = {name: str(chosen.candidate.version) for name, chosen in resolver.installed.items()}
        for name, need in resolver.cell.folder.needs.of(versions):
            if name in resolver.requested or not need.optional:
                stated.setdefault(name, []).append(GpuBinary.opening(need.gpu_libraries))
        for name, chosen in sorted(resolver.installed.items()):
            linkage = resolver.fit.linkages.get((name, chosen.candidate.version), Linkage())
            follows = bool(linkage.framework) or any(map(framework_of, chosen.needs))
            parts = [*linkage.gpu_parts(), *((one, [*wanted_by(one)]) for one in stated.get(name, ()))]
            # If a wheel has code for several CUDA versions, use the newest up to the cell's. A driver runs older code
            # too.
            told = [majors for _, wanted in linkage.gpu_parts() if (majors := cuda_majors_of(wanted))]
            cuda = max((one for majors in told for one in majors if one <= own), default=own)
            for binary, wanted in parts if cuda == own or not follows else ():
                majors = cuda_majors_of(wanted)
                is_optional_part = any(one.is_linked and not one.is_essential for one in wanted)
                for one in wanted if (majors is None or cuda in majors) and not is_optional_part else ():
                    if soname := one.name_for(cuda):
                        yield _LibraryNeed(chosen.candidate, soname, cuda, binary.has_runpath, follows)

    def _has(self, demand: _LibraryNeed) -> bool:
        if self.base and any(path.endswith(f"/{demand.soname.text}") for path in self.base.root.tree):
            return True
        return (self._conda_has(demand) and self._reaches_conda(demand)) or bool(self._folder_in_a_wheel(demand))

    def _conda_has(self, demand: _LibraryNeed) -> bool:
        soname, library = demand.soname, demand.soname.library
        majors = {package.name: package.version.partition(".")[0] for package in self.resolver.conda.packages}
        in_the_toolkit = not library.apart and majors.get("cudatoolkit") == str(demand.cuda)
        return in_the_toolkit or majors.get(library.conda) == str(soname.major)

    def _reaches_conda(self, demand: _LibraryNeed) -> bool:
        """Return whether the wheel's loader could find the library if conda provided it.

        conda's `lib` folder must stay off LD_LIBRARY_PATH, but from CUDA 12 on, the toolkit has its own folder.
        """
        has_a_folder = demand.cuda >= 12 and not demand.soname.library.apart
        is_searched = not demand.has_runpath or demand.follows_a_framework or has_a_folder
        return is_searched and not self.resolver.cell.spec.base_python

    def _may_come_from_conda(self, demand: _LibraryNeed) -> bool:
        is_the_cells = demand.cuda == major(str(self.resolver.cell.cuda))
        return bool(demand.soname.library.conda) and is_the_cells and self._reaches_conda(demand)

    @property
    def _has_nvidias_wheels(self) -> bool:
        """Return whether the cell has NVIDIA's cuBLAS wheel. If so, a conda library would bring a second cuBLAS."""
        return any(name.startswith("nvidia-cublas") for name in self.resolver.installed)

    def _is_loaded_by_a_framework(self, demand: _LibraryNeed) -> bool:
        return demand.follows_a_framework and demand.project not in self._added

    def _folder_in_a_wheel(self, demand: _LibraryNeed) -> str | None:
        chosen = self.resolver.installed.get(demand.project)
        if not (chosen and chosen.candidate.is_wheel):
            return None
        paths = contents_of(chosen.candidate, self.resolver.pip.files).checksums
        return next((posixpath.dirname(path) for path in paths if path.endswith(f"/{demand.soname.text}")), None)

    def _add_from_conda(self, demands: list[_LibraryNeed]) -> bool:
        specs, causes = dict[str, None](), dict[str, str]()
        for demand in demands:
            library, is_in_one_package = demand.soname.library, demand.cuda < 12 and not demand.soname.library.apart
            name, version = ("cudatoolkit", demand.cuda) if is_in_one_package else (library.conda, demand.soname.major)
            specs |= dict.fromkeys([f"{name}={version}", *(() if is_in_one_package else library.beside)])
            causes.setdefault(name, demand.cause)
        if not specs or (label := f"{', '.join(specs)}, which wheels need") in self._tried:
            return False
        self._tried.add(label)
        if fits := self.resolver.conda.try_limit([CondaRequest(label, tuple(specs))]):
            self._added |= causes
        return fits

    def _add_wheel(self, demand: _LibraryNeed) -> bool:
        """Add NVIDIA's wheel as a requirement of the wheel that needs it, and return whether it was added.

        It is added only if a matching version exists. Otherwise uv would backtrack to other versions of the dependent
        wheel.
        """
        resolver, key = self.resolver, (demand.wheel.name, demand.wheel.version)
        lines = resolver.fit.libraries.setdefault(key, [])
        if demand.requirement in lines or demand.project in {
            *resolver.installed,
            *resolver.pip.provided,
            *resolver.pip.excluded,
        }:
            return False
        limits = [demand.requirement, *resolver.cell.spec.pip.constraints]
        listed = [one.version for one in resolver.pip.listed(demand.project) if one.is_wheel]
        if not any(asked_versions(demand.project, limits, resolver.pip.python).filter(listed)):
            return False
        lines.append(demand.requirement)
        self._added.setdefault(demand.project, demand.cause)
        return True
