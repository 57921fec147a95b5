"""Converts the pip requirements that need building into `sources` entries, so that the same code builds both."""

from envkiln.model.lock import Lock, LockedSource, PyPIPackage
from envkiln.model.paths import EDITABLE_SOURCES
from envkiln.spec.cell import Cell
from envkiln.spec.language.direct import Direct
from envkiln.spec.language.document import Text
from envkiln.spec.language.requirements import requirement_name
from envkiln.spec.language.source import Source
from envkiln.spec.merge_sources import merged

PACKAGE_BUILDER = "package"
"""A builder like `pip` that also handles subdirectories, editable installs and PyTorch extensions."""


def direct_of(cell: Cell, asked: str) -> Direct | None:
    return next((direct for direct in cell.spec.pip.direct if direct.asked == asked), None)


def named_directs(cell: Cell, lock: Lock) -> list[tuple[str, Direct]]:
    """Return the cell's URL and path requirements that the lock pins, each with its project's name."""
    pins: list[PyPIPackage | LockedSource] = [*lock.pypi, *lock.sources]
    return [(pin.name, direct) for pin in pins if pin.asked and (direct := direct_of(cell, pin.asked))]


def source_of(cell: Cell, locked: LockedSource) -> tuple[Text, Source]:
    """Return a locked source's name and its `sources` entry, with the build settings that the lock recorded."""
    spec, direct = cell.spec, direct_of(cell, locked.asked)
    typed = (name for name in (*spec.sources, *spec.pip_builds) if name == locked.name)
    name = next(typed, Text(locked.name, direct.place.origin if direct else cell.environment.origin))

    def text(value: str) -> Text:
        return Text(value, name.origin)

    source = spec.sources.get(name) or (_placed(direct, name) if direct else Source.model_construct(sdist=name))
    if locked.against:
        variables = (variable.partition("=") for variable in locked.env)
        learned = {
            "builder": text(PACKAGE_BUILDER) if source.builder == "pip" else source.builder,
            "against": (*map(text, locked.against), *source.against),
            "env": {text(variable): text(value) for variable, _, value in variables} | source.env,
        }
        source = source.model_copy(update=learned)
    return name, merged(source, spec.pip_builds[name]) if name in spec.pip_builds else source


def _placed(direct: Direct, name: Text) -> Source:
    def text(value: str) -> Text:
        return Text(value, direct.place.origin)

    variables = {"SUBDIRECTORY": direct.subdirectory, "EDITABLE": "1" if direct.is_editable else ""}
    return Source.model_construct(
        git=direct.place if direct.kind == "git" else None,
        url=direct.address if direct.kind == "file" else None,
        builder=text(PACKAGE_BUILDER),
        env={text(variable): text(value) for variable, value in variables.items() if value},
        prefix=text(f"{EDITABLE_SOURCES}/{name}") if direct.is_editable else None,
    )


def may_take_cpu_build(cell: Cell, framework: str) -> bool:
    """Return whether conda's CPU build of a framework may replace its PyPI wheel.

    That is allowed only for a CPU cell that uses conda's Python, and only if the matrix does not explicitly request the
    wheel.
    """
    spec, project = cell.spec, cell.rules.frameworks[framework].distribution
    # An imported file that lists a framework for pip sets `from_pypi` implicitly, which is not an explicit request.
    of_files = {translation.file.asked.file.origin for translation in cell.translations}
    named = {
        str(name) for part in cell.composition.everything for name in part.from_pypi if name.origin not in of_files
    }
    hashed = (requirement_name(line) for line in spec.pip.hashes if line.origin.file not in spec.user_files)
    is_insisted_on = framework in named or project in (*hashed, *(direct.name for direct in spec.pip.direct))
    return not (cell.cuda or spec.base_python or is_insisted_on)
