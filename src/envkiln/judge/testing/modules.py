"""Finds the modules of the packages that a cell asked for."""

import csv
import json
import re
from collections.abc import Iterator
from pathlib import Path

from packaging.utils import canonicalize_name

from envkiln.model.closure import packages_by_name
from envkiln.model.lock import CondaPackage, Lock
from envkiln.plan.packages import python_of
from envkiln.spec.cell import Cell
from envkiln.spec.imported.lines.known import known
from envkiln.spec.pip_sources import named_directs

_MODULE = re.compile(r"((?:[A-Za-z]\w*/)*[A-Za-z]\w*)/__init__\.py|([A-Za-z]\w*)(?:\.py|\.(?:cpython-|abi3)[\w-]*\.so)")
_STRAYS = {"test", "tests", "testing", "doc", "docs", "example", "examples", "benchmarks", "setup", "scripts"}


def requested_modules(cell: Cell, lock: Lock, root: Path) -> dict[str, list[str]]:
    """By package. One that has no Python module, such as a C library, is left out."""
    python, locked = python_of(cell, lock), packages_by_name(lock)
    prefix = root / python.prefix.lstrip("/")
    built = {source.name for source in lock.all_sources}
    found = {}
    for name in sorted(_requested(cell, lock)):
        package = locked.get(name) or locked.get(canonicalize_name(name))
        if package and package.replaced_by:
            package = locked.get(name := package.replaced_by)
        if isinstance(package, CondaPackage):
            record = prefix / "conda-meta" / f"{package.stem}.json"
            files = json.loads(record.read_bytes())["files"] if record.exists() else []
            paths = [path.removeprefix(f"{python.site_packages}/") for path in files if python.site_packages in path]
        elif package or name in built:
            paths = list(_recorded(name, prefix / python.site_packages))
            # If pip's record is gone, the import by name shows whether the package is too.
            if package and not paths:
                paths = [f"{name.replace('-', '_')}.py"]
        else:
            continue
        if modules := _top_modules(name, paths):
            found[name] = modules
    return found


def _requested(cell: Cell, lock: Lock) -> set[str]:
    lines = [*cell.spec.conda, *cell.spec.pip.wanted]
    copies = {path for one in cell.translations if one.file.is_freeze for path in one.file.paths}
    typed = {_name(line, lock) for line in lines if line.origin.file not in copies}
    # A copy of a whole environment also lists what only came along, some of which doesn't import alone.
    needed = {_name(name, lock) for package in packages_by_name(lock).values() for name in package.needs}
    copied = {_name(line, lock) for line in lines if line.origin.file in copies} - needed
    return {*typed, *copied, *cell.spec.sources, *(name for name, _ in named_directs(cell, lock))}


def _name(line: str, lock: Lock) -> str:
    """As the lock has it. A file's conda line may have come from PyPI."""
    name = re.split(r"[\s=<>!~\[;]", line.lower().rpartition("::")[2])[0]
    is_condas = any(package.name == name for package in lock.conda)
    return name if is_condas else known().pypi_names.get(name) or canonicalize_name(name)


def _recorded(name: str, site_packages: Path) -> Iterator[str]:
    for record in site_packages.glob("*.dist-info/RECORD"):
        if canonicalize_name(record.parent.name.partition("-")[0]) == canonicalize_name(name):
            yield from (row[0] for row in csv.reader(record.read_text().splitlines()) if row)


def _top_modules(name: str, paths: list[str]) -> list[str]:
    """The one that is named like the package, if there is one."""
    modules = {(found[1] or found[2]).replace("/", ".") for path in paths if (found := _MODULE.fullmatch(path))}
    tops: list[str] = []
    for module in sorted(modules):
        if module.partition(".")[0] not in _STRAYS and not (tops and module.startswith(f"{tops[-1]}.")):
            tops.append(module)
    return [module for module in tops if canonicalize_name(module) == canonicalize_name(name)] or tops
