"""Detects the format of an imported file, and reads it with that format's reader."""

from dataclasses import fields
from types import ModuleType

from envkiln.base.errors import InputError, Origin
from envkiln.base.platforms import Platform
from envkiln.base.plugins import plugins
from envkiln.model.editions import editions, newest_edition
from envkiln.model.import_rules import ImportRules
from envkiln.spec.imported.lines.declared import Declared, NoPackageList, Note, UserFile
from envkiln.spec.language.document import Text, read_text
from envkiln.spec.language.model import From
from envkiln.spec.language.requirement_files import LARGEST_MB, MOST_REQUIREMENTS, too_many_requirements

_MOST_HANDWRITTEN_ITEMS = 20_000
"""The limit on lines and list items in hand-written formats. They are slow to parse, so we estimate the count first."""


def read_declared(asked: From, platform: Platform, rules: ImportRules | None = None) -> Declared:
    """Read the file that a `from` entry names, and its `also` files.

    `rules` defaults to those of the newest edition.
    """
    rules = rules or editions()[newest_edition()].imports
    declared = _read(asked.file, platform, rules, asked.extras, asked.groups)
    for named in asked.also:
        _add(declared, _read(named, platform, rules), named)
    return declared


def formats() -> list[ModuleType]:
    return sorted(plugins("envkiln.spec.imported.formats"), key=lambda kind: kind.RANK)


def kinds_hint() -> str:
    return f"name one of these: {', '.join(kind.DESCRIPTION for kind in formats())}"


def _read(
    named: Text, platform: Platform, rules: ImportRules, extras: tuple[Text, ...] = (), groups: tuple[Text, ...] = ()
) -> Declared:
    path = named.as_path()
    plain = path.parent / path.name.lower()
    # Detecting the format of a huge file is slow, so first limit the size based on the file's name.
    by_name = (kind.LARGEST_MB for kind in reversed(formats()) if kind.recognises(plain, ""))
    largest = next(by_name, max(kind.LARGEST_MB for kind in formats()) if "lock" in plain.name else LARGEST_MB)
    text = read_text(path, named.origin, largest).replace("\r\n", "\n")
    if not (kind := next((kind for kind in formats() if kind.recognises(plain, text)), None)):
        # Unrelated files are often called env.yaml or conda_build_config.yaml, so they can be skipped. An unrecognized
        # environment.yml is damaged, which is an error.
        error = InputError if plain.stem == "environment" else NoPackageList
        raise error("envkiln does not recognize the format of this file", hint=kinds_hint(), origin=Origin(path))
    if len(text) > kind.LARGEST_MB * 10**6:
        cause = f"the file is over {kind.LARGEST_MB} MB"
        raise InputError(cause, hint="check that it is the right file", origin=Origin(path))
    if kind.LARGEST_MB == 1 and text.count("\n") + text.count(",") > _MOST_HANDWRITTEN_ITEMS:
        cause = f"the file has over {_MOST_HANDWRITTEN_ITEMS:,} lines and list items"
        raise InputError(cause, hint="check that it is the right file", origin=Origin(path))
    declared: Declared = kind.read(UserFile(path, text, platform, rules, extras, groups))
    if len(declared.conda) + len(declared.pip) > MOST_REQUIREMENTS:
        raise too_many_requirements(Origin(path))
    declared.notes += (Note(at, f"{name} is not used") for marks in declared.documents for at, name in marks.unused())
    declared.made_from = [source for source in declared.made_from if source.path.is_file()]
    return declared


def _add(first: Declared, other: Declared, named: Text) -> None:
    """Merge the packages and settings of `other`, a file listed under `also`, into those of the main imported file.

    Lists are joined, both Python ranges apply, and otherwise the main file's setting wins.
    """
    if first.is_lock or other.is_lock:
        hint = "import only the lock, and add the other packages under `pip` or `conda`"
        raise InputError("`also` can't be used when one of the files is a lock", hint=hint, origin=named.origin)
    if first.python and other.python:
        first.python = Text(f"{first.python},{other.python}", first.python.origin)
    for name in (field.name for field in fields(Declared)):
        ours, theirs = getattr(first, name), getattr(other, name)
        both = ours + theirs if isinstance(ours, list) else theirs | ours if isinstance(ours, dict) else ours or theirs
        setattr(first, name, both)
    first.files.append(named.as_path())
