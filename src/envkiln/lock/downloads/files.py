"""Pins a file that has a `url`."""

from envkiln.base.addresses import expanded
from envkiln.base.errors import InputError
from envkiln.base.secrets import redacted
from envkiln.model.lock import Download
from envkiln.spec.downloads import WantedFile
from envkiln.store.cache import Cache
from envkiln.store.fetch import http
from envkiln.store.fetch.fetcher import at_the_line_of, changed_file
from envkiln.store.fetch.unhashed import measured


def pin_file(wanted: WantedFile, cache: Cache) -> Download:
    """A file with a stated hash is downloaded only if its server doesn't tell its size."""
    url, stated = expanded(wanted.url), wanted.file.sha256
    with at_the_line_of(wanted.url):
        if not url.startswith(("http://", "https://", "file:")):
            hint = "write an address that starts with https://, or name a file of this host under `from`"
            raise InputError(f"{redacted(url)} is not an address to download", hint=hint)
        if stated and (size := http.size_of(url)):
            return Download(path=wanted.path, sha256=stated, size=size)
        sha256, size = measured(url, {}, cache)
    if stated and stated != sha256:
        raise changed_file(wanted, sha256, stated)
    return Download(path=wanted.path, sha256=sha256, size=size)
