"""Plans the layers of conda packages and wheels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from envkiln.base.globs import is_among
from envkiln.base.versions import series
from envkiln.model.channels import channels_by_name
from envkiln.model.closure import package_closure
from envkiln.model.editions import Tier
from envkiln.model.lock import CondaPackage, Lock, Package
from envkiln.model.paths import CONDA_CLI_PREFIX, CONDA_PREFIX, RECORD_OF
from envkiln.plan.grouping import grouped, is_for_python
from envkiln.plan.recipes import MetadataOnlyLayer, PackageLayer, Python, SelectivePython, Stack, StreamedPackageLayer
from envkiln.plan.system import System
from envkiln.spec.cell import Cell


def python_of(cell: Cell, lock: Lock) -> Python:
    series = cell.python_series
    if lock.base and (own := lock.base.python):
        return Python(series, own.interpreter, own.prefix, own.site_packages)
    site_packages = next(package.site_packages for package in lock.conda if package.name == "python")
    return Python(
        series, f"{CONDA_PREFIX}/bin/python", CONDA_PREFIX, site_packages or f"lib/python{series}/site-packages"
    )


@dataclass(frozen=True)
class PackagePlanner:
    cell: Cell
    lock: Lock
    system: System
    room: int

    @cached_property
    def python(self) -> Python:
        plain, base = python_of(self.cell, self.lock), self.lock.base
        if not self.cell.spec.bytecode:
            return plain
        uncompiled = self.cell.rules.building.uncompiled
        compiling = SelectivePython(**vars(plain), uncompiled=uncompiled) if uncompiled else plain
        if base and base.python:
            return replace(compiling, compiler=base.sha256, runtime=self.system.base)
        package = next(package for package in self.lock.conda if package.name == "python")
        needed = tuple(package_closure(["python"], self.lock))
        tool = PackageLayer("Python, to compile with", self.cell.rules, needed, plain, ships=False)
        runtime = (*self.system.just("libc-bin"), tool)
        inherited = self.system.base if all(map(self._is_inherited, needed)) else ()
        channels = channels_by_name(self.cell.spec.channels)
        if inherited and any(isinstance(one, CondaPackage) and one.channel not in channels for one in needed):
            runtime = inherited
        return replace(compiling, compiler=package.sha256, runtime=runtime, inherited=inherited)

    @cached_property
    def removal(self) -> Stack:
        if not (inherited := self.system.inherited):
            return ()
        site_packages = f"{self.python.prefix}/{self.python.site_packages}"
        return inherited.removal(self.lock, self.cell.conda_prefix, site_packages, self.system.base)

    @cached_property
    def layers(self) -> tuple[PackageLayer, ...]:
        return tuple(layer for _, layer in self._by_tier)

    @cached_property
    def below_the_system(self) -> tuple[PackageLayer, ...]:
        """The package layers that go below Debian's layer. Empty with a base or parent image, which must come first."""
        order = self.cell.rules.tiers.order
        lower = () if self.lock.base or self.system.inherited else order[: order.index("system")]
        return tuple(layer for tier, layer in self._by_tier if tier in lower)

    @cached_property
    def _by_tier(self) -> list[tuple[Tier | None, PackageLayer]]:
        globs = [str(glob) for source in self.cell.spec.sources.values() for glob in source.replaces]
        everything: list[Package] = [*self.lock.conda, *self.lock.pypi]
        everything = [package for package in everything if not self._is_inherited(package)]
        yielded = tuple(package for package in everything if package.replaced_by)
        everything = [package for package in everything if not package.replaced_by]
        replaced = [package for package in everything if globs and is_among(package.name, globs)]
        kept = [package for package in everything if package not in replaced] if replaced else everything
        edition = self.cell.rules
        kind = StreamedPackageLayer if edition.streams_packages else PackageLayer
        groups = grouped(kept, self.room, edition).items()
        layers = [
            (place.tier, kind(place.label, edition, packages, *self._place(packages))) for place, packages in groups
        ]
        if self.lock.conda_cli and not (self.system.inherited and self.system.inherited.parent.lock.conda_cli):
            command = kind("the conda command", edition, self.lock.conda_cli, self._cli_python, CONDA_CLI_PREFIX)
            layers.append(("conda command", command))
        records = [("the records of replaced packages", yielded)] if yielded else []
        records += [(RECORD_OF + package.name, (package,)) for package in replaced]
        return [
            *sorted(layers, key=lambda layer: edition.tiers.order.index(layer[0])),
            *(
                (None, MetadataOnlyLayer(label, edition, packages, *self._place(packages)))
                for label, packages in records
            ),
        ]

    @property
    def _cli_python(self) -> Python:
        plain = python_of(self.cell, self.lock)
        own = next(package for package in self.lock.conda_cli if package.name == "python")
        if (other := series(own.version)) != plain.series:
            plain = replace(plain, series=other, site_packages=own.site_packages or f"lib/python{other}/site-packages")
        return replace(plain, interpreter=f"{CONDA_CLI_PREFIX}/bin/python", prefix=CONDA_CLI_PREFIX)

    def holding(self, label: str, packages: Sequence[Package]) -> Stack:
        """Return layers that contain exactly `packages`, for compiling against them.

        The image's own single-package layers are reused where possible.
        """
        wanted = {package.sha256 for package in packages if not self._is_inherited(package)}
        singles = (
            layer for layer in self.layers if len(layer.packages) == 1 and not isinstance(layer, MetadataOnlyLayer)
        )
        own = [layer for layer in singles if layer.packages[0].sha256 in wanted]
        wanted -= {layer.packages[0].sha256 for layer in own}
        rest = [package for package in packages if package.sha256 in wanted]
        native = self.tools(f"libraries {label}", [package for package in rest if not is_for_python(package)])
        return (
            *self.removal,
            *own,
            *native,
            *self.tools(f"packages {label}", [package for package in rest if is_for_python(package)]),
        )

    def tools(self, label: str, packages: Sequence[Package], prefix: str | None = None) -> Stack:
        python, usual = self._place(packages)
        python = python and replace(python, compiler=None)
        return (
            (PackageLayer(label, self.cell.rules, tuple(packages), python, prefix or usual, ships=False),)
            if packages
            else ()
        )

    def _is_inherited(self, package: Package) -> bool:
        return bool(self.system.inherited and self.system.inherited.has(package))

    def _place(self, packages: Sequence[Package]) -> tuple[Python | None, str]:
        return (
            (self.python, self.python.prefix) if any(map(is_for_python, packages)) else (None, self.cell.conda_prefix)
        )
