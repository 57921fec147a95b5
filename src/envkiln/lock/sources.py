"""Pins the code of each source, and the tools that build it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from urllib.parse import urlsplit

from envkiln.base.archives.spool import Spool
from envkiln.base.archives.trees import within
from envkiln.base.errors import suggest
from envkiln.base.platforms import host_platform
from envkiln.base.secrets import without_credentials
from envkiln.lock.conda.provided import Provided
from envkiln.lock.conda.solver import CondaSolver, Unsolvable
from envkiln.lock.dev_packages import lacks_a_compiler, missing_dev_packages
from envkiln.lock.environment.limits import limits_of
from envkiln.lock.extensions import BuildNeeds, build_needs
from envkiln.lock.holding.build_tools import preferred_tools
from envkiln.lock.holding.policy import HoldBackPolicy
from envkiln.lock.nvcc import choose_nvcc
from envkiln.lock.pip.candidate import Candidate
from envkiln.lock.pip.code import PythonProject
from envkiln.lock.pip.reader import MetadataReader
from envkiln.lock.pip.solver import PipSolver, ResolvedPackage, names_an_address
from envkiln.lock.staleness.code_needs import CodeNeeds, dev_packages_of, needs_of
from envkiln.lock.staleness.origins import OriginChanges
from envkiln.lock.staleness.request import Update, code_request
from envkiln.lock.system.base_image import BaseImage
from envkiln.lock.system.debian import solve_debian, upstream_tarball
from envkiln.model.closure import package_closure, packages_by_name
from envkiln.model.dev_packages import lack_in
from envkiln.model.facts import builder_packages
from envkiln.model.lock import BASE_IMAGE, CondaPackage, Lock, LockedSource, Package, PyPIPackage, Tarball
from envkiln.spec.cell import Cell
from envkiln.spec.language.document import Text
from envkiln.spec.language.requirements import requirement_name
from envkiln.spec.language.source import Source, Toolchain
from envkiln.spec.local_inputs import local_code, patch_hashes, project_folder
from envkiln.spec.pip_sources import direct_of, source_of
from envkiln.spec.sm import sm_targets
from envkiln.spec.source_order import PYTHON_BUILDERS, build_order, image_packages_of
from envkiln.store.fetch import git
from envkiln.store.fetch.code import fetched_code, is_plain_file
from envkiln.store.fetch.fetcher import Fetcher

_PACKAGING_TOOLS = ("setuptools", "wheel", "packaging")
"""The tools that a build installs for itself, even if the image has them."""


@dataclass(frozen=True)
class SourceLocker:
    cell: Cell
    packages: Lock
    """The unfinished new lock, which so far has only the image's packages."""
    old: Lock
    update: Update
    changed: OriginChanges
    conda: CondaSolver
    pypi: PipSolver
    fetcher: Fetcher
    base: BaseImage | None
    reader: MetadataReader

    def lock_all(self, of_pip: Sequence[ResolvedPackage]) -> tuple[LockedSource, ...]:
        """Return the pins of all packages that are built from source, in build order."""
        spec = self.cell.spec
        for name in spec.pip_builds.keys() - {chosen.candidate.name for chosen in of_pip}:
            spec.pip_builds[name].require_complete(name)
        built = [self._with_tools(self._pin_requirement(chosen), chosen) for chosen in of_pip]
        return (
            *built,
            *(self._with_tools(self._pin_code(name, spec.sources[name])) for name in build_order(self.cell)),
        )

    def _pin_requirement(self, chosen: ResolvedPackage) -> LockedSource:
        candidate = chosen.candidate
        file = self.pypi.pin(chosen) if candidate.file else None
        adjustments = self.cell.spec.pip_builds.get(Text(candidate.name, self.cell.environment.origin))
        pin = LockedSource(name=candidate.name, patches=patch_hashes(adjustments) if adjustments else ())
        if not candidate.direct:
            return pin.model_copy(update={"sdist": file})
        code = {
            "commit": candidate.commit,
            "tarball": file and Tarball(file=file.file, sha256=file.sha256, size=file.size),
        }
        named = {"asked": candidate.direct.asked, "version": str(candidate.version), "needs": chosen.needs}
        return pin.model_copy(update=code | named)

    def _previous(self, name: str) -> LockedSource:
        return next((source for source in self.old.sources if source.name == name), LockedSource(name=name))

    def _pin_code(self, name: str, source: Source) -> LockedSource:
        previous, asked = self._previous(name), code_request(source)
        pin = LockedSource(name=name, asked=asked, patches=patch_hashes(source))
        is_kept = asked == previous.asked and name not in self.update and name not in self.changed.repositories
        is_kept = is_kept and not (previous.debian and previous.debian.sha256 in self.update.gone)
        code: dict[str, object]
        if is_kept and previous.sdist and self.changed.indexes:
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
        hint = "check the name and the version, or get the code from `git` or `url`"
        raise self.cell.error(f"finds no sdist of {source.sdist}", hint=hint, at=source.sdist)

    def _needs(self, pin: LockedSource) -> tuple[CodeNeeds, BuildNeeds]:
        """Return the build requirements that a source declares, and those that can be inferred from its code."""
        (name, source), direct = source_of(self.cell, pin), direct_of(self.cell, pin.asked)
        with self.fetcher.cache.scratch() as scratch, Spool(scratch) as spool:
            code = fetched_code(pin.archive, source.git, pin.commit, source.only, self.fetcher, spool)
            is_alone = source.builder not in ("checkout", "script") and not (source.overlay or source.patches)
            if source.url and pin.tarball and is_alone and is_plain_file(pin.tarball, self.fetcher):
                cause = f"can't build {name} with {source.builder}, since {pin.tarball.file} is not an archive"
                hint = "to copy the file into a folder of the image, add `builder: checkout` and `prefix: FOLDER`"
                raise self.cell.error(cause, hint=hint, at=source.url)
            code |= (project_folder(self.cell, direct) if direct else {}) | local_code(self.cell, source)
            project = PythonProject(within(direct.subdirectory, code) if direct and direct.subdirectory else code)
            declared = needs_of(self.cell, name, source, project.tree)
            is_described = name in self.cell.spec.sources and (source.against or not project.insists_on("torch"))
            if source.builder not in PYTHON_BUILDERS or is_described:
                return declared, BuildNeeds()
            shown = build_needs(self.cell, name, project, self.packages)
            return declared, shown._replace(asks_for_libraries=project.asks_for_libraries)

    def _with_tools(self, pin: LockedSource, chosen: ResolvedPackage | None = None) -> LockedSource:
        """Return a source's pin with the tools that build it added, such as compilers and its build requirements.

        `chosen` is pip's solution for the package, if the source is a pip requirement.
        """
        needs, shown = self._needs(pin)
        pin = pin.model_copy(update={"against": shown.against, "env": shown.env})
        name, source = source_of(self.cell, pin)
        toolchain, previous = source.toolchain or Toolchain(), self._previous(name)
        if shown.nvcc and not toolchain.nvcc:
            toolchain = toolchain.model_copy(update={"nvcc": Text(shown.nvcc, name.origin)})
        # As with pip's --no-build-isolation, the build uses the image's torch, whichever version the project requests.
        asked = (*needs.requirements, *(chosen.metadata.builds_with if chosen else ()), *shown.pip)
        # Hatchling requests `editables` only once it knows that the build is editable, so we add it here.
        if "hatchling" in map(requirement_name, asked) and (source.builder == "editable" or "EDITABLE" in source.env):
            asked += ("editables",)
        given = set(map(requirement_name, toolchain.pip))
        requirements = [
            line
            for line in asked
            if requirement_name(line) not in shown.against
            and not (names_an_address(line) and requirement_name(line) in given)
        ]
        # The backend's output can reveal a missing system library. Check it if the backend has already failed, or if
        # setup.py looks for libraries, unless the project builds against torch.
        may_lack = (
            chosen and (chosen.metadata.backend_error or shown.asks_for_libraries) and "torch" not in shown.against
        )
        failure = self.reader.failure_of(chosen.candidate) if chosen and may_lack else None
        is_compiled = needs.compiler or shown.uses_nvcc
        if chosen and self.cell.rules.building.sees_dev_packages:
            # cffi generates its C code during the build, so it needs a compiler even if the project has no C files.
            is_compiled = is_compiled or "cffi" in map(requirement_name, asked)
            is_compiled = is_compiled or bool(failure and lack_in(failure.output, ()))
        apt: list[str] = [*(builder_packages()[source.builder] if is_compiled else ()), *toolchain.apt]
        apt += dev_packages_of(self.cell) if chosen and is_compiled else ()
        if chosen and failure and not self._may_find_it_elsewhere(name):
            self._require_dev_packages(name, chosen.candidate, failure.output, apt)
        if source.patches:
            apt.append("patch")
        specs: list[str] = [*toolchain.conda]
        nvcc = None
        if self.cell.cuda and (source.cuda if "cuda" in source.model_fields_set else shown.uses_nvcc):
            sm_targets(self.cell)
            is_gone = previous.nvcc and any(deb.sha256 in self.update.gone for deb in previous.nvcc.debs)
            kept = None if self.update.everything or is_gone else previous.nvcc
            nvcc, more_apt, more_specs = choose_nvcc(self.cell, name, toolchain, self.base, kept, self.fetcher.cache)
            apt, specs = [*apt, *more_apt], [*specs, *more_specs, *(shown.conda if more_specs else ())]
        try:
            conda = self._conda_tools(specs, previous)
            pypi = self._python_tools([*requirements, *toolchain.pip], self._against(name, source), previous, pin)
        except Unsolvable as error:
            hint = f"change `toolchain` under `sources: {name}`, or install the package from conda-forge"
            raise self.cell.error(f"can't get the tools that build {name}: {error}", hint=hint, at=name) from None
        return pin.model_copy(update={"nvcc": nvcc, "apt": tuple(sorted(set(apt))), "conda": conda, "pypi": pypi})

    def _may_find_it_elsewhere(self, name: Text) -> bool:
        """Return whether the real build may find a library that the trial run of the build backend missed.

        That is possible if the user has customised the build, or if the trial ran without the base image.
        """
        if self.base and self.cell.platform != host_platform():
            return True
        own = self.cell.spec.pip_builds.get(name)
        return bool(
            own and (own.env or own.args or own.patches or own.against or (own.toolchain and own.toolchain.conda))
        )

    def _require_dev_packages(self, name: Text, candidate: Candidate, failure: str, apt: Sequence[str]) -> None:
        # The backend ran with no compiler. If it got as far as needing one, anything it missed earlier was optional.
        if lacks_a_compiler(failure) or not lack_in(failure, ()):
            return
        if lack := lack_in(failure, self._installed(apt)):
            with self.reader.code(candidate) as (_, project):
                raise missing_dev_packages(self.cell, self._line_of(name), lack, project)

    def _line_of(self, name: Text) -> Text:
        return Text(
            name, next((one for one in self.cell.spec.pip.wanted if requirement_name(one) == name), name).origin
        )

    def _installed(self, apt: Sequence[str]) -> set[str]:
        """Return the names of the given Debian packages and of all their dependencies."""
        debs = solve_debian(self.cell, [apt], self.old.debian, Update(), self.fetcher.cache, self.base)
        return {*(line.partition("=")[0] for line in apt), *(deb.name for deb in debs)}

    def _against(self, name: str, source: Source) -> list[Package]:
        names = image_packages_of(self.cell, source, self.packages)
        # With `base_python` a build sees every package of the base image, so there is nothing to check.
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
        self, requirements: Sequence[str], against: Sequence[Package], previous: LockedSource, pin: LockedSource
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
        gone = [pin for pin in previous.pypi if pin.sha256 in self.update.gone]
        solver = replace(
            self.pypi,
            provided={name: distribution for name, distribution in provided.items() if name not in _PACKAGING_TOOLS},
            pins=[pin for pin in self.update.keeping(previous.pypi) if pin not in gone],
        )
        if pin.sdist and (pin.sdist != previous.sdist or not solver.pins):
            solver = replace(
                solver, preferred=preferred_tools(HoldBackPolicy(self.cell), pin.sdist, requirements, solver)
            )
        limits = limits_of(self.cell.folder.needs, {package.name: package.version for package in against})
        same_versions = (f"{pin.name}=={pin.version}" for pin in gone)
        return solver.tools(requirements, [*(limit.spec for limit in limits), *same_versions])
