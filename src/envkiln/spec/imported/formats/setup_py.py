"""Reads setup.py. Only running it would reveal its dependencies, so it becomes a pip line that installs the project."""

import re
from pathlib import Path

from envkiln.base.errors import InputError
from envkiln.spec.imported.lines.declared import Declared, UserFile

DESCRIPTION = "setup.py"
RANK = 60
LARGEST_MB = 1
NAMES = ("setup.py",)

_PYTHONS = re.compile(r"""^[^#\n]*\bpython_requires\s*=\s*["']([<>=!~][<>=!~\d.,* ]+)["']""", re.MULTILINE)


def recognises(path: Path, text: str) -> bool:
    return path.name in NAMES


def read(file: UserFile) -> Declared:
    for group in file.groups:
        raise InputError("setup.py has no groups", hint=f"name '{group}' as an extra", origin=group.origin)
    declared = Declared(pip=[file.value(f".[{','.join(file.extras)}]" if file.extras else ".")])
    if found := _PYTHONS.search(file.text):
        declared.python = file.value(found[1], file.text.count("\n", 0, found.start()) + 1)
    return declared
