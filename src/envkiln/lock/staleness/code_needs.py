"""Reads from a source's files which tools are needed to build it."""

import tomllib
from typing import NamedTuple

from envkiln.base.archives.entry import Tree
from envkiln.model.dev_packages import for_builds
from envkiln.spec.cell import Cell
from envkiln.spec.language.document import Text
from envkiln.spec.language.source import Source
from envkiln.spec.source_order import PYTHON_BUILDERS

COMPILED = (".c", ".cc", ".cpp", ".cxx", ".cu", ".pyx")
_DEFAULT_BUILD_REQUIREMENTS = ["setuptools", "wheel"]


class CodeNeeds(NamedTuple):
    requirements: list[str]
    compiler: bool


def needs_of(cell: Cell, name: Text, source: Source, code: Tree) -> CodeNeeds:
    if source.builder not in PYTHON_BUILDERS:
        return CodeNeeds([], compiler=True)
    compiler = any(path.endswith(COMPILED) for path in code)
    try:
        project = tomllib.loads(code["pyproject.toml"].read().decode("utf-8-sig"))
        return CodeNeeds(list(project["build-system"]["requires"]), compiler)
    except KeyError:
        return CodeNeeds(_DEFAULT_BUILD_REQUIREMENTS, compiler)
    except (ValueError, TypeError) as error:
        raise cell.error(f"can't read the pyproject.toml of {name}: {error}", hint="fix that file", at=name) from None


def dev_packages_of(cell: Cell) -> list[str]:
    """Return the cell's Debian packages that compiled pip requirements may build against, plus pkg-config."""
    packages = for_builds(cell.spec.apt) if cell.rules.building.sees_dev_packages else []
    return [*packages, "pkgconf"] if packages else []
