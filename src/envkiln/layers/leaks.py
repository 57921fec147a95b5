"""Checks that the secrets and proxy settings given to a build don't appear in any file that the build wrote."""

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
"""Paths of third-party files, whose examples may contain an address such as http://proxy:3128 by coincidence."""
_LOOPBACK = re.compile(r"localhost\b|127\.|\[::1]")
"""Loopback addresses. Any README may mention localhost:8080, so they count only in a file that also says "proxy"."""
_SHORTEST_PASSWORD = 8
"""The minimum length of a password that is searched for alone. A shorter one may be a common word."""


def host_proxy() -> dict[str, str]:
    """Return the host's proxy variables in both upper and lower case, since programs differ in which they read."""
    values = {name: os.environ.get(name) or os.environ.get(name.upper()) for name in (*_PROXIES, "no_proxy")}
    found = {spelling: value for name, value in values.items() if value for spelling in (name, name.upper())}
    for _, credentials in _credentials_in(found):
        hide(credentials)
    return found


def require_no_secrets(secrets: Mapping[str, str], tree: Tree, what: str, at: Text) -> None:
    for name, secret in secrets.items():
        for path in _paths_holding(secret, tree):
            hint = "the layer was discarded; change the build so that it doesn't write the secret to a file"
            raise EnvkilnError(f"{what} wrote the secret {name} into /{path}", hint=hint, origin=at.origin)


def require_no_proxy(variables: Mapping[str, str], tree: Tree, what: str, at: Text) -> None:
    secrets = {secret: name for name, secret in _credentials_in(variables)}
    addresses = {_address(value): name for name, value in variables.items() if name in _PROXIES}
    for name, path in chain(
        ((name, path) for secret, name in secrets.items() for path in _paths_holding(secret, tree)),
        ((name, path) for address, name in addresses.items() for path in _paths_naming(address, tree)),
    ):
        hint = f"programs read {name} themselves, so don't write it to a file, or delete the file in the same step"
        raise EnvkilnError(f"{what} wrote this host's {name} into /{path}", hint=hint, origin=at.origin)


def _paths_naming(address: str, tree: Tree) -> Iterator[str]:
    own = {path: entry for path, entry in tree.items() if not _OTHERS_FILES.search(path)}
    # A bare host name with no port could be any word, so search for it only after "//".
    for path in _paths_holding(address if re.search(r"[.:]", address) else f"//{address}", own):
        of_a_proxy = (found for word in ("roxy", "PROXY") for found in _paths_holding(word, {path: tree[path]}))
        if not _LOOPBACK.match(address) or any(of_a_proxy):
            yield path


def _address(proxy: str) -> str:
    """Return a proxy URL's host and port. A URL parser can't be used, since the password may contain any character."""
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
