"""What each source is built against, and so the order of the builds."""

from graphlib import CycleError, TopologicalSorter

from envkiln.spec.cell import Cell
from envkiln.spec.document import Text
from envkiln.spec.source import Source

_PYTHON_BUILDERS = ("pip",)


def source_named(cell: Cell, name: str) -> Source:
    """One of the spec's, or else a requirement that pip has only as an sdist."""
    text = Text(name, cell.environment.origin)
    return cell.spec.sources.get(text) or Source.model_construct(sdist=text, builder=Text("pip", text.origin))


def build_order(cell: Cell) -> list[Text]:
    sources = cell.spec.sources
    graph = {name: [each for each in sources[name].against if each in sources] for name in sorted(sources)}
    try:
        return list(TopologicalSorter(graph).static_order())
    except CycleError as error:
        cycle = error.args[1]
        cause = f"has sources that are built against each other: {' → '.join(cycle)}"
        raise cell.error(cause, hint="take one out of `against`", at=cycle[0]) from None


def sources_before(cell: Cell, source: Source) -> list[Text]:
    """The sources that a build sees, directly or through one another."""
    sources = cell.spec.sources
    direct = [name for name in source.against if name in sources]
    return list(dict.fromkeys(each for name in direct for each in [*sources_before(cell, sources[name]), name]))


def image_packages_of(cell: Cell, source: Source) -> list[str]:
    """The names of the image's packages that a build sees."""
    sources = cell.spec.sources
    seen = [source, *(sources[name] for name in sources_before(cell, source))]
    names: list[str] = [name for each in seen for name in each.against if name not in sources]
    return names + (["python", "pip"] if source.builder in _PYTHON_BUILDERS else [])
