"""Checks the extras and groups that a user chose against those that a file has."""

from collections.abc import Collection, Iterable, Mapping

from packaging.utils import canonicalize_name

from envkiln.base.errors import InputError, Origin
from envkiln.spec.imported.lines.declared import Note
from envkiln.spec.language.document import Text


def known_name(typed: Text, known: Collection[str], kind: str, file: str) -> str:
    """Return the normalized name of a chosen extra or group. Raise InputError if it is not in `known`."""
    if (name := canonicalize_name(typed)) not in known:
        hint = f"choose from {', '.join(sorted(known))}" if known else f"remove it, since the file has no {kind}s"
        raise InputError(f"{file} has no {kind} '{typed}'", hint=hint, origin=typed.origin)
    return name


def known_names(typed: Iterable[Text], known: Collection[str], kind: str, file: str) -> list[str]:
    return list(dict.fromkeys(known_name(name, known, kind, file) for name in typed))


def note_of_others(**kinds: tuple[Mapping[str, Origin], Collection[str]]) -> list[Note]:
    """Return a note that lists an imported file's extras, groups or environments that the user did not choose.

    Return an empty list if all were chosen. Each keyword, such as `extra`, gives the names that the file has and the
    names that were chosen.
    """
    parts, origins = [], []
    for kind, (known, taken) in kinds.items():
        if others := [name for name in known if name not in taken]:
            parts.append(f"the {kind}{'s' if len(others) > 1 else ''} {', '.join(others)}")
            origins.append(known[others[0]])
    return [Note(origins[0], f"not chosen, and so left out: {'; '.join(parts)}")] if parts else []
