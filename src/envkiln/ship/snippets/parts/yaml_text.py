"""Writes YAML in which every parser reads a string as a string."""

import re
import sys

import yaml

_PLAIN = re.compile(r"(?!(?:[yn]|yes|no|on|off|true|false|null)$)[a-z/][\w./@:+-]*", re.ASCII | re.IGNORECASE)


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True


def _string(dumper: _Dumper, text: str) -> yaml.ScalarNode:
    # PyYAML would leave y, 1e-3 and 0o7 unquoted, which Go's parsers read as a boolean and as numbers.
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style=None if _PLAIN.fullmatch(text) else '"')


_Dumper.add_representer(str, _string)


def yaml_text(comment: str, *documents: object) -> str:
    body = yaml.dump_all(documents, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=sys.maxsize)
    return f"# {comment}\n{body}"


def without_empty(mapping: dict[str, object]) -> dict[str, object]:
    return {key: value for key, value in mapping.items() if value not in (None, "", [], {})}
