"""Finds feature files, and replaces their `${{ NAME }}` placeholders with options and the cell's axes."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from envkiln.base.errors import ErrorCollector, InputError, OverLimit, suggest
from envkiln.cuda.other_makers import hint_for
from envkiln.spec.language.document import Table, Text, read_document
from envkiln.spec.language.fields import valid_part
from envkiln.spec.language.model import FeatureFile

_PLACEHOLDER = re.compile(r"\$\{\{\s*([\w-]+)\s*\}\}")
_SHELL_KEYS = ("run", "script")
_MOST_FILLED = 1_000_000

Variables = Mapping[str, Any]


class Features:
    """The feature files in a list of folders. A file in a later folder overrides an earlier file with the same name."""

    def __init__(self, *folders: Path) -> None:
        self._paths = {
            path.stem: path for folder in folders for kind in ("*.yml", "*.yaml") for path in folder.glob(kind)
        }
        self._documents: dict[str, Table] = {}
        self._placeholders: dict[str, Counter[str]] = {}
        self._loaded: dict[tuple[object, ...], tuple[FeatureFile, Variables]] = {}

    @property
    def names(self) -> set[str]:
        return set(self._paths)

    def check_use(self, name: Text, options: Iterable[str]) -> Variables:
        """Raise InputError if the feature or any of these options is unknown. Return the options' defaults."""
        document = self._document(name)
        defaults = document.get(Text("options", name.origin)) or {}
        if not isinstance(defaults, dict):
            origin = next(key.origin for key in document if key == "options")
            raise InputError("'options' takes a mapping", hint="write NAME: DEFAULT", origin=origin)
        errors = ErrorCollector()
        for option in (option for option in options if option not in defaults):
            cause = f"the feature '{name}' has no option '{option}'"
            errors.add(InputError(cause, hint=suggest(option, defaults), origin=getattr(option, "origin", None)))
        errors.raise_if_any()
        return defaults

    def load(
        self, name: Text, options: Variables, axes: Variables, errors: ErrorCollector
    ) -> tuple[FeatureFile, Variables]:
        """Return the feature with its placeholders filled in, and the variables that its conditions may test.

        Mistakes in the feature's file are recorded in `errors`, and the values that have them are left out.
        """
        defaults, document = self.check_use(name, options), self._document(name)
        filled = {
            key: _filled_text(text, axes)
            for key, text in defaults.items()
            if "${{" in str(text) and isinstance(text, Text)
        }
        variables = {**axes, **defaults, **filled, **options}
        _require_options(name, document, defaults, variables)
        # Cells that fill in the same values share one result. Compare values by identity, because equal text can come
        # from different positions. The cache entry keeps the values alive, so their ids are not reused.
        key = (name, *(id(variables.get(placeholder)) for placeholder in self._placeholders[name]))
        if key not in self._loaded:
            if sum(uses * _size(variables.get(one)) for one, uses in self._placeholders[name].items()) > _MOST_FILLED:
                cause = f"the options of the feature '{name}' expand to more than {_MOST_FILLED:,} characters"
                raise OverLimit(
                    cause, hint="use each option's placeholder only once in the feature", origin=name.origin
                )
            feature, _ = valid_part(FeatureFile, _filled(document, variables, errors), errors)
            if errors or not feature:
                return feature or FeatureFile(), variables
            self._loaded[key] = feature, variables
        return self._loaded[key][0], variables

    def _document(self, name: Text) -> Table:
        if name not in self._paths:
            hint = hint_for(name, suggest(name, self._paths))
            hint += f" (your own goes in features/{name}.yaml, beside the matrix)"
            raise InputError(f"unknown feature '{name}'", hint=hint, origin=name.origin)
        if name not in self._documents:
            self._documents[name] = read_document(self._paths[name])
            self._placeholders[name] = Counter(_placeholders_in(self._documents[name]))
        return self._documents[name]


def _require_options(name: Text, document: Table, known: Variables, variables: Variables) -> None:
    required = document.get(Text("required", name.origin)) or []
    for option in required if isinstance(required, list) else [required]:
        if not isinstance(option, Text) or option not in known:
            origin = getattr(option, "origin", document.origin)
            raise InputError("`required` takes names of `options`", hint=suggest(str(option), known), origin=origin)
        if variables[option] in (None, "", []):
            hint = f"write `- {name}: {{{option}: …}}`"
            raise InputError(f"the feature '{name}' needs its option '{option}'", hint=hint, origin=name.origin)


def _size(value: Any) -> int:
    items = [*value, *value.values()] if isinstance(value, dict) else value if isinstance(value, list) else ()
    return 1 + (len(value) if isinstance(value, str) else sum(map(_size, items)))


def _placeholders_in(value: Any) -> Iterator[str]:
    if isinstance(value, Text):
        yield from _PLACEHOLDER.findall(value)
    elif isinstance(value, Table | list):
        for item in value.values() if isinstance(value, Table) else value:
            yield from _placeholders_in(item)


def _filled(value: Any, variables: Variables, errors: ErrorCollector) -> Any:
    if isinstance(value, Table):
        table = Table()
        table.origin = value.origin
        for key, item in value.items():
            if key in _SHELL_KEYS:
                _refuse_placeholders(item, errors)
            elif key == "checks":
                # A check may be written as a bare script, without the `script` key.
                _refuse_placeholders(list(item.values()) if isinstance(item, Table) else item, errors)
            table[key] = _filled(item, variables, errors)
        return table
    if isinstance(value, list):
        items = [_filled(item, variables, errors) for item in value]
        spliced = (item if isinstance(item, list) else [item] for item in items if item is not None)
        return [inner for item in spliced for inner in item]
    if isinstance(value, Text) and "${{" in value:
        with errors.collect():
            return _filled_text(value, variables)
    return value


def _filled_text(text: Text, variables: Variables) -> Any:
    def lookup(name: str) -> Any:
        if name not in variables:
            raise InputError(f"unknown variable '{name}'", hint=suggest(name, variables), origin=text.origin)
        value = variables[name]
        return Text(value, text.origin) if type(value) is str else value

    def as_text(placeholder: re.Match[str]) -> str:
        value = lookup(placeholder[1])
        if not isinstance(value, str | None):
            cause = f"the option '{placeholder[1]}' takes a single value"
            raise InputError(cause, hint="give it one value, not a list or a mapping", origin=text.origin)
        return value or ""

    # If the text is only a placeholder, return the value itself. It keeps its position, so a path in it stays relative
    # to the user's file.
    if whole := _PLACEHOLDER.fullmatch(text):
        return lookup(whole[1])
    return Text(_PLACEHOLDER.sub(as_text, text), text.origin)


def _refuse_placeholders(shell_text: Any, errors: ErrorCollector) -> None:
    for text in shell_text if isinstance(shell_text, list) else [shell_text]:
        if isinstance(text, Text) and _PLACEHOLDER.search(text):
            hint = 'pass it in the `env` next to the script, and write "$NAME" in the script'
            errors.add(InputError("a variable can't be pasted into shell text", hint=hint, origin=text.origin))
