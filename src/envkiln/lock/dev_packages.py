"""Refuses to lock a cell when a project's build backend shows that the build would lack a Debian package."""

import re

from envkiln.base.errors import InputError
from envkiln.base.versions import numbers
from envkiln.lock.pip.code import PythonProject
from envkiln.model.dev_packages import FOR_THE_OLD_C_API, Lack, how_to_add
from envkiln.spec.cell import Cell
from envkiln.spec.language.document import Text

_LACKS_A_COMPILER = re.compile(
    r"\b(gcc|cc|g\+\+|c\+\+)'?( failed)?: (No such file|not found)|No such file or directory: '(gcc|cc|g\+\+|c\+\+)'"
    r"|Unknown compiler|No CMAKE_\w+_COMPILER|CMAKE_\w+_COMPILER not set"
)


class MissingDevPackages(InputError):
    """The error for a build that lacks Debian -dev packages. `envkiln import` catches it and adds the packages."""

    def __init__(self, error: InputError, project: str, lack: Lack) -> None:
        super().__init__(error.cause, hint=error.hint, origin=error.origin)
        self.project, self.lack = project, lack


def lacks_a_compiler(output: str) -> bool:
    return bool(_LACKS_A_COMPILER.search(output))


def missing_dev_packages(cell: Cell, name: Text, lack: Lack, project: PythonProject) -> MissingDevPackages:
    hint = how_to_add(lack, name, sees_the_cells=cell.rules.building.sees_dev_packages)
    if numbers(cell.python) >= (3, 11) and project.uses_the_old_c_api:
        hint += f"; and {FOR_THE_OLD_C_API}"
    return MissingDevPackages(
        cell.error(f"can't build {name}, which needs {lack.name}", hint=hint, at=name), name, lack
    )
