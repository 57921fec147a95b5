"""Reads conda's environment.yml, whether written by hand or by `conda env export`."""

import re
from collections.abc import Iterator
from pathlib import Path

from envkiln.base.errors import ErrorCollector, InputError, Origin, map_all
from envkiln.spec.imported.lines.conda_line import read_conda_line
from envkiln.spec.imported.lines.declared import Declared, NoPackageList, UserFile
from envkiln.spec.imported.lines.marks import Marks
from envkiln.spec.imported.lines.pip_line import read_pip_line
from envkiln.spec.language.document import Table, Text, parse_document

DESCRIPTION = "environment.yml"
RANK = 30
LARGEST_MB = 1
NAMES = ("environment.y*ml", "env.y*ml", "conda*.y*ml", "environment?*.y*ml", "docker/environment.y*ml")

_SELECTOR = re.compile(r"sel\((\w+)\)")


def recognises(path: Path, text: str) -> bool:
    return (
        bool(re.search(r"""^[ \t]*["']?dependencies["']?\s*:(\s|$)""", text, re.MULTILINE)) and path.suffix != ".toml"
    )


def read(file: UserFile) -> Declared:
    file.require_no_choices(DESCRIPTION)
    document = parse_document(file.path, file.text)
    keys = {str(key): key for key in document}
    marks = Marks(file.path, document, {(key,): key.origin.line for key in document}, tool="conda")

    def used(name: str) -> Text:
        marks.used.add((name,))
        return keys.get(name) or file.value(name)

    name, declared = document.get(used("name")), Declared(documents=[marks])
    declared.name = name if isinstance(name, str) else None
    errors = ErrorCollector()
    with errors.collect():
        declared.channels += map_all(lambda item: _line(item, used("channels")), _items(document, used("channels")))
    with errors.collect():
        for item in _items(document, key := used("dependencies")):
            with errors.collect():
                _add_dependency(item, key, declared, errors)
    with errors.collect():
        declared.env |= _variables(document.get(key := used("variables")) or Table(), key)
    if errors:
        # The lines themselves are normally parsed later. Parse them now, to report all mistakes together.
        with errors.collect():
            map_all(read_conda_line, declared.conda)
        with errors.collect():
            map_all(read_pip_line, declared.pip)
        errors.raise_if_any()
    if not (declared.conda or declared.pip):
        hint = "list conda's packages under `dependencies`, and pip's under `- pip:` there"
        raise NoPackageList("the file names no package", hint=hint, origin=document.origin)
    return declared


def _add_dependency(item: object, under: Text, declared: Declared, errors: ErrorCollector) -> None:
    if not isinstance(item, Table):
        declared.conda.append(_line(item, under))
        return
    for key in item:
        if key == "pip":
            for line in _items(item, key):
                with errors.collect():
                    declared.pip.append(_line(line, key))
        elif not (selector := _SELECTOR.fullmatch(key)):
            hint = "write a conda package like `- numpy=2.1`; only `- pip:` has a list of its own"
            raise InputError(f"'{key}:' is not a conda package", hint=hint, origin=key.origin)
        elif selector[1] in ("linux", "unix"):
            _add_dependency(item[key], key, declared, errors)


def _items(table: Table, key: Text) -> list[object]:
    value = table.get(key)
    if isinstance(value, Table):
        raise InputError(f"'{key}' takes a list", hint="start each of its lines with '- '", origin=key.origin)
    return [value] if isinstance(value, Text) else value or []


def _line(value: object, under: Text) -> Text:
    if not isinstance(value, Text) or not value.strip() or re.search(r"[\n\0]", value.strip()):
        origin: Origin = getattr(value, "origin", under.origin)
        hint = "start each item with '- ' at the same depth, and quote one that contains ': '"
        raise InputError(f"expected one line of text under '{under}'", hint=hint, origin=origin)
    return Text(value.strip(), value.origin)


def _variables(table: object, key: Text) -> Iterator[tuple[Text, Text]]:
    if not isinstance(table, Table):
        raise InputError("'variables' takes a mapping", hint="write it as `NAME: value` lines", origin=key.origin)
    for name, value in table.items():
        yield name, _line(value, name) if value else Text("", name.origin)
