"""Pins a file that has a `url`."""

import re
from pathlib import Path

from envkiln.base.addresses import expanded
from envkiln.base.errors import InputError
from envkiln.base.secrets import redacted
from envkiln.model.lock import Download
from envkiln.spec.downloads import WantedFile
from envkiln.store.cache import Cache
from envkiln.store.fetch import http
from envkiln.store.fetch.fetcher import at_the_line_of, changed_file
from envkiln.store.fetch.unhashed import measured

_WRONG_CONTENT = {
    "a web page": re.compile(rb"(\xef\xbb\xbf)?\s*<(!doctype html|html)\b", re.IGNORECASE),
    "a Git LFS pointer": re.compile(rb"version \S+/spec/v1\s+oid sha256:"),
}
"""Patterns for what a server sends, with status 200, if the link is to a preview page or needs a login."""


def pin_file(wanted: WantedFile, cache: Cache) -> Download:
    """Return the pin of a file that has a `url`.

    The file is not downloaded if the matrix gives its hash and the server reports its size.
    """
    url, stated = expanded(wanted.url), wanted.file.sha256
    with at_the_line_of(wanted.url):
        if not url.startswith(("http://", "https://", "file:")):
            hint = "write an address that starts with https://, or use `from` for a local file"
            raise InputError(f"{redacted(url)} is not a URL that envkiln can download", hint=hint)
        if stated and (size := http.size_of(url)):
            return Download(path=wanted.path, sha256=stated, size=size)
        sha256, size = measured(url, {}, cache)
        if not stated:
            _require_the_file_itself(wanted, cache.entry("downloads", sha256))
    if stated and stated != sha256:
        raise changed_file(wanted, sha256, stated)
    return Download(path=wanted.path, sha256=sha256, size=size)


def _require_the_file_itself(wanted: WantedFile, fetched: Path) -> None:
    with fetched.open("rb") as file:
        start = b"" if wanted.path.lower().endswith((".html", ".htm")) else file.read(1000)
    for what in (what for what, pattern in _WRONG_CONTENT.items() if pattern.match(start)):
        hint = f"use the file's direct download link; or, to keep this content, add `sha256: {fetched.name}`"
        raise InputError(f"{redacted(wanted.url)} gives {what}, and not the file itself", hint=hint)
