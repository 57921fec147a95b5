"""Adds an environment to a matrix file's text, and leaves every other byte as it is."""

import json
import re
from collections.abc import Mapping
from pathlib import Path

import yaml

from envkiln.base.atomic import write_atomically
from envkiln.base.errors import InputError
from envkiln.spec.language.document import parse_document, read_text

Value = str | list[str] | Mapping[str, "Value"]

_NEW_MATRIX = "# yaml-language-server: $schema=matrix.schema.json\nenvironments:\n"


def matrix_text(path: Path) -> str:
    return (read_text(path) if path.exists() else "") or _NEW_MATRIX


def with_environment(path: Path, text: str, name: str, keys: Mapping[str, Value]) -> str:
    newline = "\r\n" if "\r\n" in text else "\n"
    text += "" if text.endswith("\n") else newline
    if not (root := _root(path, text)) or all(key.value != "environments" for key, _ in root.value):
        text += f"environments:{newline}"
        root = _root(path, text)
    assert root
    key, environments = next(pair for pair in root.value if pair[0].value == "environments")
    for taken, _ in environments.value if isinstance(environments, yaml.MappingNode) else ():
        if taken.value == name:
            origin = parse_document(path, text).origin._replace(line=taken.start_mark.line + 1)
            hint = "give the new one another with --name; `envkiln lock` takes up changes to a file that it is from"
            raise InputError(f"there is an environment '{name}' already", hint=hint, origin=origin)
    if isinstance(environments, yaml.MappingNode) and environments.flow_style:
        place = environments.start_mark.index + 1
        return f"{text[:place]}{json.dumps(name)}: {json.dumps(keys)}{', ' if environments.value else ''}{text[place:]}"
    first = environments.value[0][0] if isinstance(environments, yaml.MappingNode) else None
    indent = " " * (first.start_mark.column if first else key.start_mark.column + 2)
    step = indent[key.start_mark.column :]
    lines = [f"{indent}{_flow(name)}:", *(f"{indent}{step}{one}: {_flow(value)}" for one, value in keys.items())]
    place = _end_of_block(text, key.end_mark.index, len(indent))
    return text[:place] + newline.join([*([""] if first else []), *lines, ""]) + text[place:]


def save(path: Path, text: str) -> None:
    """In the encoding that it has, and through a link."""
    encoding = json.detect_encoding(path.read_bytes()) if path.exists() else "utf-8"
    mode = path.stat().st_mode if path.exists() else None
    write_atomically(path.resolve(), text.encode(encoding))
    if mode:
        path.chmod(mode)


def _root(path: Path, text: str) -> yaml.MappingNode | None:
    if not re.search(r"^\s*[^#\s]", text, re.MULTILINE):
        return None
    parse_document(path, text)  # For its errors.
    root = yaml.compose(text, Loader=yaml.BaseLoader)
    return root if isinstance(root, yaml.MappingNode) else None


def _end_of_block(text: str, start: int, indent: int) -> int:
    """After the last line that is indented as far, comments too."""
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
