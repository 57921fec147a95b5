"""Works out which packages and sources each source is built against, and from that the order of the builds."""

from graphlib import CycleError, TopologicalSorter

from envkiln.base.globs import is_among
from envkiln.model.lock import Lock
from envkiln.spec.cell import Cell
from envkiln.spec.language.document import Text
from envkiln.spec.language.source import Source
from envkiln.spec.pip_sources import PACKAGE_BUILDER

PYTHON_BUILDERS = ("pip", "editable", PACKAGE_BUILDER)


def _named_sources(cell: Cell, source: Source) -> list[Text]:
    others = (name for name, other in sorted(cell.spec.sources.items()) if other is not source)
    return [name for name in others if is_among(name, source.against)]


def build_order(cell: Cell) -> list[Text]:
    sources = cell.spec.sources
    graph = {name: _named_sources(cell, sources[name]) for name in sorted(sources)}
    try:
        return list(TopologicalSorter(graph).static_order())
    except CycleError as error:
        cycle = error.args[1]
        cause = f"has sources that are built against each other: {' → '.join(cycle)}"
        raise cell.error(cause, hint="remove one of them from `against`", at=cycle[0]) from None


def sources_before(cell: Cell, source: Source) -> list[Text]:
    """Return the other sources that a source is built against, directly or indirectly, in build order."""
    found: list[Text] = []

    def visit(later: Source) -> None:
        for name in _named_sources(cell, later):
            if name not in found:
                visit(cell.spec.sources[name])
                found.append(name)

    visit(source)
    return found


def image_packages_of(cell: Cell, source: Source, lock: Lock) -> list[str]:
    """Return the names of the image's packages that are available while a source is built."""
    sources = cell.spec.sources
    seen = [source, *(sources[name] for name in sources_before(cell, source))]
    named = [name for visible in seen for name in visible.against if name not in sources]
    globs = [name for name in named if "*" in name]
    names: list[str] = [name for name in named if name not in globs]
    names += [
        name
        for name in [package.name for package in lock.conda] + [package.name for package in lock.pypi]
        if is_among(name, globs)
    ]
    return [*names, "python", "pip"] if source.builder in PYTHON_BUILDERS else names
