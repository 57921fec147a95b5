"""Adds an environment to a matrix file's text, and leaves every other byte as it is."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any

import yaml

from envkiln.base.atomic import write_atomically
from envkiln.base.errors import InputError, Origin
from envkiln.spec.language.document import parse_document, read_text

Value = str | list[str] | Mapping[str, "Value"]

_NEW_MATRIX = "# yaml-language-server: $schema=matrix.schema.json\nenvironments:\n"


def matrix_text(path: Path) -> str:
    return (read_text(path) if path.exists() else "") or _NEW_MATRIX


def with_environment(path: Path, text: str, name: str, keys: Mapping[str, Value], body: Sequence[str] = ()) -> str:
    """Return the matrix `text` with the environment `name` added.

    The result is parsed again, and InputError is raised if anything else changed. `body` gives the keys as ready-made
    YAML lines; without it, each key is written on one line.
    """
    old = _meaning(path, text)
    environments = old.get("environments") or {}
    if not isinstance(environments, dict):
        hint = "write each environment as `NAME:`, with its keys below it"
        raise InputError("'environments' must be a mapping", hint=hint, origin=Origin(path))
    for taken in (taken for taken in environments if taken == name):
        hint = "choose another name with --name; or, if you only changed the file under its `from`, run `envkiln lock`"
        raise InputError(f"the matrix already has an environment named '{name}'", hint=hint, origin=taken.origin)
    expected = {**old, "environments": {**environments, name: keys}}
    for new in _insertions(text, name, keys, body or [f"{one}: {_flow(value)}" for one, value in keys.items()]):
        with suppress(InputError):
            if _meaning(path, new) == expected:
                return new
    hint = f"add this under `environments` yourself, and run `envkiln lock`: {_flow({name: keys})[1:-1]}"
    raise InputError(
        "the environment can't be inserted without changing the meaning of the rest of this file",
        hint=hint,
        origin=Origin(path),
    )


def _meaning(path: Path, text: str) -> dict[str, Any]:
    """Parse the matrix text, dropping the top-level `x-` keys, which only define YAML anchors."""
    if not re.search(r"^(?!---\s*$)[ \t]*[^#\s]", text, re.MULTILINE):
        return {}
    return {key: value for key, value in parse_document(path, text).items() if not key.startswith("x-")}


def _insertions(text: str, name: str, keys: Mapping[str, Value], body: Sequence[str]) -> Iterator[str]:
    """Yield versions of `text` with the new environment inserted, the preferred one first.

    The end of `environments` is the natural place. Its start is the fallback, which is safe whatever the last value is.
    """
    newline = "\r\n" if "\r\n" in text else "\n"
    ended = text if text.endswith("\n") else text + newline
    if not (found := _environments_in(yaml.compose(text, Loader=yaml.BaseLoader))):
        text = ended = f"{ended}environments:{newline}"
        with suppress(yaml.YAMLError):
            found = _environments_in(yaml.compose(text, Loader=yaml.BaseLoader))
    if not found:
        return
    key, environments = found
    is_mapping = isinstance(environments, yaml.MappingNode)
    if isinstance(environments, yaml.MappingNode) and environments.flow_style:
        place = text.index("{", environments.start_mark.index) + 1
        yield f"{text[:place]}{json.dumps(name)}: {json.dumps(keys)}{', ' if environments.value else ''}{text[place:]}"
        return
    first = environments.value[0][0].start_mark if is_mapping else None
    indent = " " * (first.column if first else key.start_mark.column + 2)
    step = indent[key.start_mark.column :] or "  "
    lines = [f"{indent}{_flow(name)}:", *(line and f"{indent}{step}{line}" for line in body)]
    place = _end_of_block(ended, first.index if first else key.end_mark.index, len(indent))
    yield ended[:place] + newline.join([*([""] if first else []), *lines, ""]) + ended[place:]
    if first:
        place = first.index - first.column
        yield text[:place] + newline.join([*lines, "", ""]) + text[place:]


def _environments_in(node: yaml.Node | None) -> tuple[yaml.Node, yaml.Node] | None:
    """Return the YAML nodes of the `environments` key and its value, even if a `<<` merge key supplies them."""
    pairs = node.value if isinstance(node, yaml.MappingNode) else []
    merged = [value for key, value in pairs if key.value == "<<"]
    mappings = (one for value in merged for one in (value.value if isinstance(value, yaml.SequenceNode) else [value]))
    own = (pair for pair in pairs if pair[0].value == "environments")
    return next(chain(own, filter(None, map(_environments_in, mappings))), None)


def save(path: Path, text: str) -> None:
    """Write `text` to the file, keeping its encoding and permissions, and following a symlink."""
    encoding = json.detect_encoding(path.read_bytes()) if path.exists() else "utf-8"
    mode = path.stat().st_mode if path.exists() else None
    write_atomically(path.resolve(), text.encode(encoding))
    if mode:
        path.chmod(mode)


def _end_of_block(text: str, start: int, indent: int) -> int:
    """Return the offset just past the last line, comments included, that is indented by at least `indent`."""
    end = position = text.index("\n", start) + 1
    for line in text[position:].splitlines(keepends=True):
        position += len(line)
        if line.strip() and line.startswith(" " * indent):
            end = position
        elif line.strip() and not line.lstrip().startswith("#"):
            break
    return end


def _flow(value: Value) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_flow, value))}]"
    if not isinstance(value, str):
        return "{" + ", ".join(f"{key}: {_flow(one)}" for key, one in value.items()) + "}"
    is_plain = re.fullmatch(r"[\w./][\w./-]*", value) and value != "null"
    return value if is_plain else json.dumps(value, ensure_ascii=False)
