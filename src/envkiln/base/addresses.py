"""Handles URLs as users write them, which may contain environment variables and credentials."""

import os
import re
from urllib.parse import parse_qsl, quote

from envkiln.base.errors import InputError
from envkiln.base.secrets import CONDA_TOKEN, CREDENTIALS, hide, without_credentials

_VARIABLE = re.compile(r"\$\{([^}]*)\}|\$(\w+)", re.ASCII)
_MEANT_AS_VARIABLE = re.compile(r"(?<![^/:=@&])\$[A-Z_][A-Z0-9_]*\b")
"""A `$NAME` without braces that is clearly meant as a variable. Any other dollar sign may be part of a password."""
_SHORTEST_TOKEN = 8
"""The shortest user name or query value that counts as a secret. Shorter ones are words like `oauth2` or `main`."""


def is_address(text: str) -> bool:
    return "://" in text or text.startswith("$")


def has_secrets(address: str) -> bool:
    """Return whether a URL has variables or credentials, and so must be hidden from programs that record URLs."""
    return "$" in address or without_credentials(f"{address}/") != f"{address}/"


def expanded(address: str) -> str:
    """Return the URL with its environment variables expanded, and hide its secrets from all later messages."""
    before_the_host = [found.span() for found in CREDENTIALS.finditer(address)]

    def value_of(variable: re.Match[str]) -> str:
        if (name := variable[1]) is None:
            name = variable[2]
            if name not in os.environ and not _MEANT_AS_VARIABLE.match(address, variable.start()):
                return variable[0]
        value = secret_variable(name, "an address", at=address)
        return _escaped(value) if any(start <= variable.start() < end for start, end in before_the_host) else value

    url = CREDENTIALS.sub(lambda found: _escaped(found[0]), _VARIABLE.sub(value_of, address))
    _hide_credentials(url)
    return url


def secret_variable(name: str, needed_by: str, at: object) -> str:
    """Return an environment variable's value and hide it from all later messages. Raise if it is unset or empty."""
    if not (value := os.environ.get(name, "").strip()):
        cause = f"{needed_by} needs the variable {name}, which is {'empty' if name in os.environ else 'not set'}"
        raise InputError(cause, hint=f"set it first: export {name}=…", origin=getattr(at, "origin", None))
    hide(value, f"${{{name}}}")
    return value


def _escaped(credentials: str) -> str:
    """Percent-encode credentials for use in a URL, leaving existing escapes as they are."""
    return re.sub(r"%(?![0-9A-Fa-f]{2})", "%25", quote(credentials, safe="%:", errors="surrogateescape"))


def _hide_credentials(url: str) -> None:
    tokens = [value for _, value in parse_qsl(url.partition("?")[2])] + CONDA_TOKEN.findall(url)
    for credentials in CREDENTIALS.findall(url):
        user, _, password = credentials.partition(":")
        tokens += [credentials, f"{user}:{password}", *([] if password else [user])]
        hide(password)
    for token in tokens:
        if len(token) >= _SHORTEST_TOKEN:
            hide(token)
