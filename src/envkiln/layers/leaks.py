"""Makes sure that what a build was given of this host is in none of the files that it wrote."""

import os
import re
from collections.abc import Iterator, Mapping
from itertools import chain
from urllib.parse import urlsplit

from envkiln.base.archives.entry import Tree
from envkiln.base.errors import EnvkilnError
from envkiln.base.secrets import CREDENTIALS, hide, spellings
from envkiln.spec.language.document import Text

_PROXIES = ("http_proxy", "https_proxy", "ftp_proxy", "all_proxy")
_OTHERS_FILES = re.compile(r"/((site|dist)-packages|node_modules|pkgs)/|^usr/share/")
"""Their examples may have a proxy's address, such as http://proxy:3128, by chance."""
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
        if path := _path_holding(secret, tree):
            hint = "nothing of it was kept; let the build only read it"
            raise EnvkilnError(f"{what} wrote the secret {name} into /{path}", hint=hint, origin=at.origin)


def require_no_proxy(variables: Mapping[str, str], tree: Tree, what: str, at: Text) -> None:
    own = {path: entry for path, entry in tree.items() if not _OTHERS_FILES.search(path)}
    addresses = {_url(value).rstrip("/"): name for name, value in variables.items() if name in _PROXIES}
    searches = [(name, secret, tree) for name, secret in _credentials_in(variables)]
    searches += ((name, urlsplit(address).netloc.rpartition("@")[2], own) for address, name in addresses.items())
    for name, text, among in {text: (name, text, among) for name, text, among in searches}.values():
        # A host's bare name, with no port, may be any word.
        if path := _path_holding(text if re.search(r"[.:]", text) or among is tree else f"//{text}", among):
            hint = f"programs read {name} themselves, so remove what writes it, or delete the file in the same step"
            raise EnvkilnError(f"{what} wrote this host's {name} into /{path}", hint=hint, origin=at.origin)


def _credentials_in(variables: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    for name in (name for name in _PROXIES if name in variables):
        for credentials in CREDENTIALS.findall(_url(variables[name])):
            password = credentials.rpartition(":")[2]
            yield from ((name, credentials),) if ":" in credentials else ()
            yield from ((name, password),) if len(password) >= _SHORTEST_PASSWORD else ()


def _url(proxy: str) -> str:
    return proxy if "://" in proxy else f"http://{proxy}"


def _path_holding(secret: str, tree: Tree) -> str | None:
    wanted = [os.fsencode(spelling) for spelling in spellings(secret)]
    overlap = max(map(len, wanted), default=1)
    for path, entry in tree.items():
        window = b""
        for chunk in chain([os.fsencode(f"{path}\0{entry.target}\0")], entry.chunks()):
            window = window[-overlap:] + chunk
            if any(spelling in window for spelling in wanted):
                return path
    return None
