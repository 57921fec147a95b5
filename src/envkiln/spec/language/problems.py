"""Turns the problems that pydantic finds in a YAML document into errors with a position and a hint."""

import difflib
from collections import defaultdict
from typing import Any, NamedTuple

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from envkiln.base.errors import ErrorCollector, InputError, Origin, suggest
from envkiln.cuda.other_makers import hint_for
from envkiln.spec.language.document import Table, Text

Steps = tuple[int | str, ...]
"""The keys and list indexes that lead from the top of a document to a value."""

_EXPECTED = {
    "tuple_type": ("a list", "write it as [a, b], or as lines that start with '- '"),
    "dict_type": ("a mapping", "write it as `key: value` lines"),
    "model_type": ("a mapping", "write it as `key: value` lines"),
    "bool_parsing": ("true or false", "write true or false"),
    "bool_type": ("true or false", "write true or false"),
    "int_parsing": ("a whole number", "write it in digits"),
    "int_type": ("a whole number", "write it in digits"),
}


class BadKey(NamedTuple):
    """A key that is unknown, or that is known and lacks a value that it must have."""

    key: Text
    known: set[str]

    def as_error(self) -> InputError:
        key, origin = self.key, getattr(self.key, "origin", None)
        if key in self.known:
            return InputError(f"'{key}' has no value", hint="give it one, or remove the line", origin=origin)
        hint = hint_for(key, suggest(key, self.known))
        if key in ("arch", "architecture", "platform") and "cpu" in self.known:
            hint = "did you mean 'cpu'? It takes amd64 or arm64"
        return InputError(f"unknown key '{key}'", hint=hint, origin=origin)

    def may_mean(self, missing: str) -> bool:
        """Return whether the user may have typed this key in place of a missing one."""
        return difflib.get_close_matches(self.key, self.known, n=1) in ([], [missing])


def record_problems(failure: ValidationError, document: Table, errors: ErrorCollector) -> None:
    locator = _Locator(document)
    bad_keys, missing = defaultdict[Steps, list[BadKey]](list), defaultdict[Steps, list[str]](list)
    for problem in failure.errors(include_url=False):
        steps = problem["loc"]
        if problem["type"] == "missing" and isinstance(steps[-1], str):
            missing[steps[:-1]].append(steps[-1])
        elif isinstance(bad := problem["input"], BadKey):
            bad_keys[steps[:-1]].append(bad)
            errors.add(bad.as_error())
        else:
            errors.add(_explained(problem, locator.find(steps).origin))
    for steps, keys in missing.items():
        # A misspelled key is one mistake, so the key that it stands for is not also reported as missing.
        if keys := [key for key in keys if not any(bad.may_mean(key) for bad in bad_keys[steps])]:
            cause = f"{' and '.join(map(repr, keys))} {'is' if len(keys) == 1 else 'are'} missing"
            hint = f"add {' and '.join(f'a line `{key}: …`' for key in keys)}"
            errors.add(InputError(cause, hint=hint, origin=locator.find(steps).origin))


def without_problems(failure: ValidationError, document: Table) -> Table:
    """Return a copy of a document without the keys and list items that failed validation."""
    locator, removed = _Locator(document), set()
    for problem in failure.errors(include_url=False):
        steps, bad = problem["loc"], problem["input"]
        removed.add(locator.find((*steps[:-1], bad.key) if isinstance(bad, BadKey) else steps).entry)

    def copied(value: Any) -> Any:
        if isinstance(value, Table):
            table = Table({key: copied(item) for key, item in value.items() if (id(value), key) not in removed})
            table.origin = value.origin
            return table
        if isinstance(value, list):
            return [copied(item) for index, item in enumerate(value) if (id(value), index) not in removed]
        return value

    rest: Table = copied(document)
    return rest


def _explained(problem: ErrorDetails, origin: Origin) -> InputError:
    if problem["type"] == "invalid":
        context = problem["ctx"]
        return InputError(context["cause"], hint=context["hint"], origin=context["origin"] or origin)
    key = next((step for step in reversed(problem["loc"]) if isinstance(step, str)), "the file")
    if problem["type"] == "missing":
        return InputError(f"'{key}' has too few items", hint="add the missing item to the list", origin=origin)
    if bound := {"greater_than_equal": "at least", "less_than_equal": "at most", "less_than": "below"}.get(
        problem["type"]
    ):
        (limit,) = problem["ctx"].values()
        return InputError(f"'{key}' is out of range", hint=f"write a number that is {bound} {limit}", origin=origin)
    expected, hint = _EXPECTED.get(problem["type"], ("another value", problem["msg"]))
    is_an_item = problem["loc"] and isinstance(problem["loc"][-1], int)
    return InputError(f"{'each item of ' if is_an_item else ''}'{key}' takes {expected}", hint=hint, origin=origin)


class _Found(NamedTuple):
    origin: Origin
    entry: tuple[int, int | str] | None
    """The `id` of the mapping or list that contains the value, and the value's key or index there."""


class _Locator:
    def __init__(self, document: Table) -> None:
        self._document = document
        self._keys: dict[int, dict[Any, Any]] = {}
        """Each mapping's keys as they were parsed, with their positions. pydantic reports them as plain strings."""

    def find(self, steps: Steps) -> _Found:
        """Find the position in the YAML file of the value at `steps`, the keys and list indexes of a pydantic error.

        Skip a key or index that the file lacks, as happens where the user wrote a scalar as shorthand for a mapping.
        """
        value: Any = self._document
        origin, entry = self._document.origin, None
        for step in steps:
            if isinstance(value, dict) and step in value:
                if id(value) not in self._keys:
                    self._keys[id(value)] = {key: key for key in value}
                origin, entry, value = self._keys[id(value)][step].origin, (id(value), step), value[step]
            elif isinstance(value, list) and isinstance(step, int) and step < len(value):
                entry, value = (id(value), step), value[step]
                origin = getattr(value, "origin", origin)
        return _Found(value.origin if isinstance(value, Text) else origin, entry)
