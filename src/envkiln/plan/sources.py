"""Plans the layers that are built from source. A source's key includes only the packages that it is built against."""

from envkiln.base.globs import is_among
from envkiln.cuda.nvcc import nvcc_variables
from envkiln.model.closure import package_closure
from envkiln.model.lock import Lock, LockedSource, Nvcc
from envkiln.model.paths import TOOLCHAIN_PREFIX
from envkiln.plan.packages import PackagePlanner
from envkiln.plan.recipes import PartlyUnpackedDebs, SdistLayer, SourceBuild, SourceCode, Stack, UnpackedDebs, code_hash
from envkiln.plan.system import System
from envkiln.spec.cell import Cell
from envkiln.spec.language.document import Text
from envkiln.spec.language.source import Source
from envkiln.spec.local_inputs import LocalCode, LocalInputs
from envkiln.spec.pip_sources import source_of
from envkiln.spec.source_order import image_packages_of, sources_before


def has_its_own_layer(source: LockedSource) -> bool:
    return bool(source.asked or source.against)


class SourcePlanner:
    def __init__(self, cell: Cell, lock: Lock, local: LocalInputs, system: System, packages: PackagePlanner) -> None:
        self.local = local
        self.cell = cell
        self.lock = lock
        self.system = system
        self.packages = packages
        self._planned: dict[str, SourceBuild] = {}

    def layers(self) -> Stack:
        """Return one layer for all of pip's ordinary sdists, and one layer for each other source."""
        for locked in self.lock.sources:
            self._planned[locked.name] = self._built(locked, *source_of(self.cell, locked))
        # Local folders change often and compiled extensions are large, so each of those gets its own layer.
        apart = {locked.name for locked in self.lock.sources if has_its_own_layer(locked)}
        sdists = tuple(built for name, built in self._planned.items() if name not in apart)
        named = tuple(built for name, built in self._planned.items() if name in apart)
        return (SdistLayer("packages built from sdists", self.cell.rules, sdists), *named) if sdists else named

    def _built(self, locked: LockedSource, name: Text, source: Source) -> SourceBuild:
        before = sources_before(self.cell, source)
        replaced = [str(glob) for earlier in before for glob in self.cell.spec.sources[earlier].replaces]
        against = package_closure(image_packages_of(self.cell, source, self.lock), self.lock)
        against = [package for package in against if not is_among(package.name, replaced)]
        nvcc, building = locked.nvcc, self.cell.rules.building
        tools = (
            *self.system.adding("a toolchain", locked.apt, self.system.base, ships=False),
            *([self._packaged_nvcc(nvcc, source)] if nvcc and nvcc.debs else []),
            *self.packages.tools(f"conda tools for {name}", locked.conda, TOOLCHAIN_PREFIX),
            *self.packages.tools(f"Python tools for {name}", locked.pypi, TOOLCHAIN_PREFIX),
            *(self._planned[earlier] for earlier in before),
        )
        has_python = self.cell.spec.base_python or any(package.name == "python" for package in against)
        return SourceBuild(
            label=f"{name}, from source",
            edition=self.cell.rules,
            name=name,
            code=self._code(locked, source),
            builder=source.builder,
            args=source.args,
            script=source.script,
            env={
                **self.system.env,
                "PREFIX": source.prefix or "/usr/local",
                "CONDA_PREFIX": self.cell.conda_prefix,
                **(dict.fromkeys(building.version_variables, locked.version) if locked.version else {}),
                **(nvcc_variables(nvcc, self.local.sm) if nvcc else {}),
                **{variable: value for variable, value in source.env.items() if value is not None},
            },
            secrets=source.secrets,
            sees_dev_packages=building.sees_dev_packages and name not in self.cell.spec.sources,
            python=self.packages.python if has_python else None,
            tools=tools,
            against=tuple(against),
            packages=self.packages.holding(f"for {name}", against),
        )

    def _packaged_nvcc(self, nvcc: Nvcc, source: Source) -> UnpackedDebs:
        label, rules = f"nvcc {nvcc.version}", self.cell.rules
        if source.toolchain and (without := source.toolchain.nvcc_without):
            return PartlyUnpackedDebs(label, rules, nvcc.debs, without, ships=False)
        return UnpackedDebs(label, rules, nvcc.debs, ships=False)

    def _code(self, locked: LockedSource, source: Source) -> SourceCode:
        local = self.local.code.get(locked.name, LocalCode())
        return SourceCode(
            label=f"the code of {locked.name}",
            edition=self.cell.rules,
            archive=locked.archive,
            commit=locked.commit,
            only=source.only,
            content=code_hash(local.tree_hash, local.patch_hashes),
            local=local.tree,
            git=source.git,
            url=source.url,
            patches=source.patches,
            patcher=self.system.just("patch") if source.patches else (),
            ships=False,
        )
