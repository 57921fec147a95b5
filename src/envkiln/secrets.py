"""Keeps credentials in addresses out of locks, messages and images."""

import re

_CREDENTIALS = re.compile(r"(?<=://)[^/\s]*@")
_CONDA_TOKEN = re.compile(r"/t/[\w-]+(?=/)")
_QUERY = re.compile(r"(://[^\s?]*)\?[^\s'\")]*")


def redacted(text: str) -> str:
    """The text with user names, passwords, conda tokens and query strings taken out of its URLs."""
    return _QUERY.sub(r"\1", _CONDA_TOKEN.sub("", _CREDENTIALS.sub("", text)))
