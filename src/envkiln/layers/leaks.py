"""Makes sure that what a build was given of this host is in none of the files that it wrote."""

import os
import re
from collections.abc import Iterator, Mapping
from itertools import chain

from envkiln.base.archives.entry import Tree
from envkiln.base.errors import EnvkilnError
from envkiln.base.secrets import CREDENTIALS, hide, spellings
from envkiln.spec.language.document import Text

_PROXIES = ("http_proxy", "https_proxy", "ftp_proxy", "all_proxy")
_OTHERS_FILES = re.compile(r"/((site|dist)-packages|node_modules|pkgs)/|^usr/share/")
"""Their examples may have a proxy's address, such as http://proxy:3128, by chance."""
_LOOPBACK = re.compile(r"localhost\b|127\.|\[::1]")
"""Any README may have localhost:8080, so such an address counts only in a file that speaks of a proxy."""
_SHORTEST_PASSWORD = 8
"""A shorter one counts only with its user's name, since it may be a common word."""


def host_proxy() -> dict[str, str]:
    """Return the host's proxy settings in both cases, since programs differ in which they read."""
    values = {name: os.environ.get(name) or os.environ.get(name.upper()) for name in (*_PROXIES, "no_proxy")}
    found = {spelling: value for name, value in values.items() if value for spelling in (name, name.upper())}
    for _, credentials in _credentials_in(found):
        hide(credentials)
    return found


def require_no_secrets(secrets: Mapping[str, str], tree: Tree, what: str, at: Text) -> None:
    for name, secret in secrets.items():
        for path in _paths_holding(secret, tree):
            hint = "nothing of it was kept; let the build only read it"
            raise EnvkilnError(f"{what} wrote the secret {name} into /{path}", hint=hint, origin=at.origin)


def require_no_proxy(variables: Mapping[str, str], tree: Tree, what: str, at: Text) -> None:
    secrets = {secret: name for name, secret in _credentials_in(variables)}
    addresses = {_address(value): name for name, value in variables.items() if name in _PROXIES}
    for name, path in chain(
        ((name, path) for secret, name in secrets.items() for path in _paths_holding(secret, tree)),
        ((name, path) for address, name in addresses.items() for path in _paths_naming(address, tree)),
    ):
        hint = f"programs read {name} themselves, so remove what writes it, or delete the file in the same step"
        raise EnvkilnError(f"{what} wrote this host's {name} into /{path}", hint=hint, origin=at.origin)


def _paths_naming(address: str, tree: Tree) -> Iterator[str]:
    own = {path: entry for path, entry in tree.items() if not _OTHERS_FILES.search(path)}
    # A host's bare name, with no port, may be any word.
    for path in _paths_holding(address if re.search(r"[.:]", address) else f"//{address}", own):
        of_a_proxy = (found for word in ("roxy", "PROXY") for found in _paths_holding(word, {path: tree[path]}))
        if not _LOOPBACK.match(address) or any(of_a_proxy):
            yield path


def _address(proxy: str) -> str:
    """Return the host and port. A password may have any character, so it is no URL that a parser would take."""
    return _url(proxy).partition("://")[2].rpartition("@")[2].partition("/")[0]


def _credentials_in(variables: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    for name in (name for name in _PROXIES if name in variables):
        for credentials in CREDENTIALS.findall(_url(variables[name])):
            password = credentials.rpartition(":")[2]
            yield from ((name, credentials),) if ":" in credentials else ()
            yield from ((name, password),) if len(password) >= _SHORTEST_PASSWORD else ()


def _url(proxy: str) -> str:
    return proxy if "://" in proxy else f"http://{proxy}"


def _paths_holding(secret: str, tree: Tree) -> Iterator[str]:
    wanted = [os.fsencode(spelling) for spelling in spellings(secret)]
    overlap = max(map(len, wanted), default=1)
    for path, entry in tree.items():
        window = b""
        for chunk in chain([os.fsencode(f"{path}\0{entry.target}\0")], entry.chunks()):
            window = window[-overlap:] + chunk
            if any(spelling in window for spelling in wanted):
                yield path
                break
