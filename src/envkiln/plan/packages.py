"""Plans the layers of conda packages and wheels."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from envkiln.lock.closure import Package, package_closure
from envkiln.lock.model import Lock
from envkiln.plan.grouping import grouped, is_for_python
from envkiln.plan.recipes import CONDA_PREFIX, Packages, Python, Stack
from envkiln.plan.system import System
from envkiln.spec.cell import Cell


class PackagePlanner:
    def __init__(self, cell: Cell, lock: Lock, system: System, room: int) -> None:
        self.cell = cell
        self.lock = lock
        self.system = system
        self.room = room

    @cached_property
    def python(self) -> Python:
        series = self.cell.python_series
        interpreter = next(package for package in self.lock.conda if package.name == "python")
        plain = Python(series, interpreter.site_packages or f"lib/python{series}/site-packages", None, ())
        if not self.cell.spec.bytecode:
            return plain
        needed = tuple(package_closure(["python"], self.lock))
        runtime = (*self.system.just("libc-bin"), Packages("Python, to compile with", needed, plain, ships=False))
        return replace(plain, compiler=interpreter, runtime=runtime)

    @cached_property
    def layers(self) -> tuple[Packages, ...]:
        groups = grouped([*self.lock.conda, *self.lock.pypi], self.room)
        return tuple(
            Packages(label, packages, self.python if any(map(is_for_python, packages)) else None)
            for label, packages in groups.items()
        )

    def holding(self, label: str, packages: Sequence[Package]) -> Stack:
        """A stack with just these packages. The large ones come from the image's own layers."""
        wanted = {package.sha256 for package in packages}
        own = [each for each in self.layers if len(each.packages) == 1 and each.packages[0].sha256 in wanted]
        wanted -= {layer.packages[0].sha256 for layer in own}
        return (*own, *self.tools(label, [package for package in packages if package.sha256 in wanted]))

    def tools(self, label: str, packages: Sequence[Package], prefix: str = CONDA_PREFIX) -> Stack:
        python = replace(self.python, compiler=None) if any(map(is_for_python, packages)) else None
        return (Packages(label, tuple(packages), python, prefix, ships=False),) if packages else ()
