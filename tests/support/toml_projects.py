"""Writes users' TOML files, and tells what envkiln reads in them."""

import textwrap
from pathlib import Path

import pytest
from packaging.markers import Marker
from packaging.requirements import Requirement

from envkiln.base.errors import InputError, Origin
from envkiln.base.platforms import AMD64
from envkiln.model.editions import editions, newest_edition
from envkiln.spec.imported.outdated import outdated
from envkiln.spec.imported.parsed import parse_file
from envkiln.spec.imported.reading import read_declared
from envkiln.spec.language.document import Text
from envkiln.spec.language.model import From
from envkiln.spec.language.requirements import read_requirements

CHOSEN_AT = Origin(Path("matrix.yaml"), 7)


def written(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(textwrap.dedent(text).lstrip("\n"))
    return path


def named_by_from(path, extras=(), groups=()):
    extras, groups = ([Text(name, CHOSEN_AT) for name in names] for names in (extras, groups))
    return From(file=Text(str(path), CHOSEN_AT), extras=extras, groups=groups)


def declared_in(path, extras=(), groups=(), platform=AMD64):
    """Its pip lines are ones that a spec accepts."""
    declared = read_declared(named_by_from(path, extras, groups), platform)
    read_requirements(declared.pip)
    return declared


def outdated_in(path, python="3.12", extras=(), groups=()):
    """Return why a lock is older than its project, as text. It is empty if the lock is up to date."""
    file = parse_file(named_by_from(path, extras, groups), AMD64, editions()[newest_edition()])
    assert file.declared.made_from
    return str(outdated(file, python) or "")


def refusal_of(path, **choices):
    with pytest.raises(InputError) as raised:
        declared_in(path, **choices)
    return raised.value


def line_at(origin):
    return origin.file.read_text().splitlines()[origin.line - 1].strip()


def indexes_of(declared):
    return [(index.url, *index.only) for index in declared.indexes]


def notes_of(declared):
    return [note.text for note in declared.notes]


def pins_of(declared, python):
    """For one Python, the version of each project, or the kind of its address."""
    environment = {"python_version": python.rpartition(".")[0], "python_full_version": python}
    pip = read_requirements(declared.pip)
    named = [(one.name, str(one.specifier).removeprefix("=="), one.marker) for one in map(Requirement, pip.wanted)]
    direct = [(one.name, one.kind, one.marker and Marker(one.marker)) for one in pip.direct]
    pins = [(name, pin) for name, pin, marker in named + direct if not marker or marker.evaluate(environment)]
    assert len(pins) == len(dict(pins)), pins
    return dict(pins)
