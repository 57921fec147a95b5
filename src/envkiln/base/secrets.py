"""Keeps credentials out of locks, messages and images."""

import base64
import re
from urllib.parse import quote, unquote

CREDENTIALS = re.compile(r"(?<=://)(?:[^/\s]*|[^/\s@:\[]*:(?!\d+/)[^\s@'\"]+@?[^/\s]*)(?=@)")
"""A pattern for the credentials in a URL. The second branch allows a slash in the password, but doesn't match a port.
"""
CONDA_TOKEN = re.compile(r"/t/([\w-]+)(?=/|$)")
_BEFORE_THE_HOST = re.compile(f"{CREDENTIALS.pattern}@")
_QUERY = re.compile(r"((?:://|^\$)[^\s?]*)\?[^\s'\")]*")
_SHORTEST_SECRET = 4
"""The length of the shortest value that counts as a secret. A shorter one would match all over a message."""
_NO_SECRET = re.compile(r"true|false|none|/.*", re.IGNORECASE)

_stand_ins: dict[str, str] = {}
"""The replacement for each hidden secret, used only in messages.

It is deliberately kept between calls of the API, because an error may be printed long after the call.
"""


def without_credentials(text: str, *, conda_tokens: bool = True) -> str:
    """Return the text with user names, passwords, conda tokens and query strings removed from its URLs.

    The result depends only on the text, so it is safe to write into a lock or an image.
    """
    text = _QUERY.sub(r"\1", _BEFORE_THE_HOST.sub("", text))
    return re.sub(f"{CONDA_TOKEN.pattern}(?=/)", "", text) if conda_tokens else text


def looks_secret(name: str, value: str, secret_names: str) -> bool:
    """Return whether a variable in a spec seems to contain a credential, judging by its name or a password in a URL."""
    is_named_so = (
        re.search(secret_names, name, re.IGNORECASE)
        and len(value) >= _SHORTEST_SECRET
        and not _NO_SECRET.fullmatch(value)
    )
    return bool(is_named_so) or without_passwords(value) != value


def without_passwords(text: str) -> str:
    """Remove `user:password@` from the URLs in a script or an argument, keeping query strings and plain user names."""
    return _BEFORE_THE_HOST.sub(lambda found: "" if ":" in found[0] else found[0], text)


def spellings(secret: str) -> set[str]:
    """Return the forms in which a secret may appear in a URL, a header or a log: plain, percent-encoded and base64."""
    plain = {secret, unquote(secret)}
    encoded = {quote(text, safe=safe, errors="surrogateescape") for text in plain for safe in ("", "/", ":", "%:")}
    in_headers = {base64.b64encode(text.encode(errors="surrogateescape")).decode().rstrip("=") for text in plain}
    return plain | encoded | in_headers if len(secret) >= _SHORTEST_SECRET else set()


def hide(secret: str, stand_in: str = "***") -> None:
    """Register a secret, so that all later messages of this process show `stand_in` in its place."""
    for spelling in spellings(secret):
        _stand_ins.setdefault(spelling, stand_in)


def without_secrets(text: str) -> str:
    """Return the text with each secret that was registered with `hide` replaced by its placeholder."""
    for secret in sorted(_stand_ins.copy(), key=len, reverse=True):
        text = text.replace(secret, _stand_ins[secret])
    return text


def redacted(text: str) -> str:
    """Return text that is safe to show or log: without registered secrets, and without any credentials in its URLs."""
    return without_credentials(without_secrets(text))
