"""The checks of a cell: its features', an import of each package, a computation, and a platform's."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from envkiln.base.errors import InputError, Origin, suggest
from envkiln.judge.testing.modules import requested_modules
from envkiln.model.lock import Lock
from envkiln.spec.cell import Cell
from envkiln.spec.compose import compose
from envkiln.spec.features import Features
from envkiln.spec.language.document import Text
from envkiln.spec.language.model import Contents
from envkiln.spec.language.source import Check
from envkiln.spec.merge import Spec, merge

_PROFILES = Path(__file__).parent / "profiles"
_ANY_PLATFORM = "any"
_IMPORT = """python3 -c 'import importlib, sys; [importlib.import_module(name) for name in sys.argv[1:]]' $MODULES"""


@dataclass(frozen=True)
class Case:
    group: str
    name: str
    check: Check
    setting: Spec | None
    """The profile whose user, variables and files it runs with; None for the image's own."""


def cases_for(cell: Cell, lock: Lock, root: Path, profiles: Sequence[str]) -> Iterator[Case]:
    """Packages are tried as the first profile's user, or else as a uid that the image doesn't know."""
    settings = {name: profile(name, cell) for name in profiles}
    everywhere = profile(_ANY_PLATFORM, cell)
    first = next(iter(settings.values()), everywhere)
    for name, modules in requested_modules(cell, lock, root).items():
        script, variable, value = (
            Text(text, cell.environment.origin) for text in (_IMPORT, "MODULES", " ".join(modules))
        )
        check = Check(script=script, env={variable: value})
        yield Case("import", name, check, first)
    yield from (Case("compute", name, check, first) for name, check in everywhere.checks.items())
    yield from (Case("feature", name, check, None) for name, check in cell.spec.checks.items())
    for group, setting in settings.items():
        yield from (Case(group, name, check, setting) for name, check in setting.checks.items())


def profile(name: str, cell: Cell) -> Spec:
    """A profile is written like a feature. Users' own are in profiles/ beside the matrix."""
    matrix = cell.environment.origin.file
    known = Features(_PROFILES, matrix.parent / "profiles")
    if name not in known.names:
        raise InputError(f"unknown profile '{name}'", hint=suggest(name, known.names - {_ANY_PLATFORM, "hpc"}))
    asking = Contents.model_construct(features=({Text(name, Origin(matrix)): {}},))
    return merge(compose([asking], cell.axes, cell.edition, known))
