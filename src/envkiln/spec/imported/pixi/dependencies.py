"""Converts one entry of pixi's `dependencies` or `pypi-dependencies`."""

import re
from dataclasses import replace

from envkiln.spec.imported.projects.dependency import Dependency, address_in, normalized, specifiers
from envkiln.spec.imported.projects.toml_values import TomlValue
from envkiln.spec.language.document import Text

_MATCH_KEYS = {
    "version": "version",
    "build": "build",
    "build-number": "build_number",
    "file-name": "fn",
    "subdir": "subdir",
    "license": "license",
    "md5": "md5",
    "sha256": "sha256",
}
_UNSUPPORTED = ("path", "git", "url", "when", "extras", "flags", "license-family", "track-features")
_PYPI_KEYS = (
    *("version", "extras", "index", "env-markers"),
    *("git", "rev", "tag", "branch", "subdirectory", "url", "path", "editable"),
)


def match_spec(name: Text, entry: TomlValue, workspace: TomlValue) -> Text:
    if not re.fullmatch(r"[\w.-]+", name):
        raise entry.error(f"{str(name)!r} is not a conda package's name", "put its version and channel in the value")
    fields = _fields(name, entry)
    if entry.is_table and entry["workspace"].flag():
        fields = _fields(name, workspace["dependencies"][name]) | fields
    spec = f"{fields.pop('channel')}::{name}" if "channel" in fields else str(name)
    if fields.keys() - {"version", "build"}:
        spec += "[" + ",".join(f'{_MATCH_KEYS[key]}="{value}"' for key, value in fields.items()) + "]"
    else:
        spec = f"{spec} {fields.get('version', '*')} {fields.get('build', '')}".strip()
    if re.search(r"[\0\n\r]", spec):
        raise entry.error("a value spans lines", "write it on one line")
    return Text(spec if "build" in fields else spec.removesuffix(" *"), entry.origin)


def pypi_dependency(name: Text, entry: TomlValue) -> Dependency:
    version = entry["version"].text("*") if entry.is_table else entry.text()
    found = Dependency(normalized(name), entry.origin, "" if version == "*" else specifiers(version))
    if not entry.is_table:
        return found
    entry.check_keys(_PYPI_KEYS)
    return replace(
        found,
        extras=tuple(map(normalized, entry["extras"].texts())),
        marker=entry["env-markers"].text(""),
        address=address_in(entry),
        is_editable=entry["editable"].flag(),
        index=entry["index"].text() if entry["index"] else None,
    )


def _fields(name: str, entry: TomlValue) -> dict[str, str]:
    if not entry.is_table:
        return {"version": _compact(entry.text())}
    if key := next((key for key in _UNSUPPORTED if entry[key]), None):
        hint = "name it by its version, build and channel; a Python package from code goes in `pypi-dependencies`"
        raise entry.error(f"the conda package {name} has `{key}`, which is not supported", hint)
    entry.check_keys((*_MATCH_KEYS, "channel", "workspace"))
    return {str(key): _compact(value.scalar()) for key, value in entry.entries() if key != "workspace"}


def _compact(version: str) -> str:
    """Remove the spaces around a version's operators, because a space in a match spec starts the build string."""
    return re.sub(r"(?<=[<>=,|])\s+|\s+(?=[,|])", "", version)
