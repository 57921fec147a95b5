"""Keeps credentials in addresses out of locks, messages and images."""

import os
import re
from urllib.parse import quote

_CREDENTIALS = re.compile(r"(?<=://)[^/\s]*@")
_CONDA_TOKEN = re.compile(r"/t/[\w-]+(?=/)")
_QUERY = re.compile(r"(://[^\s?]*)\?[^\s'\")]*")
_VARIABLE = re.compile(r"\$\{?(\w+)", re.ASCII)
_SHORTEST_SECRET = 4
"""A shorter value would match all over a message, and protects nothing."""

_variables_by_value: dict[str, str] = {}


def without_credentials(text: str) -> str:
    """The text with user names, passwords, conda tokens and query strings taken out of its URLs.

    It depends on the text alone, so it can go into a lock or an image.
    """
    return _QUERY.sub(r"\1", _CONDA_TOKEN.sub("", _CREDENTIALS.sub("", text)))


def expanded(address: str) -> str:
    """An address with its variables filled in. From now on `redacted` hides their values."""
    for name in _VARIABLE.findall(address):
        if len(value := os.environ.get(name, "")) >= _SHORTEST_SECRET:
            _variables_by_value.update(dict.fromkeys((value, quote(value), quote(value, safe="")), name))
    return os.path.expandvars(address)


def redacted(text: str) -> str:
    """For messages and logs: without credentials, and with each variable's name in place of its value."""
    for value in sorted(_variables_by_value, key=len, reverse=True):
        text = text.replace(value, f"${{{_variables_by_value[value]}}}")
    return without_credentials(text)
