"""Downloads a source disk. Its address may contain a password or token, either literally or as `${VARIABLE}`."""

import re
from pathlib import Path
from urllib.parse import quote

from envkiln.base.addresses import expanded
from envkiln.base.errors import InputError
from envkiln.base.progress import Reporter
from envkiln.base.secrets import without_credentials
from envkiln.spec.language.document import Text
from envkiln.store.fetch.http import NotThere, download, size_of


def public_address(source: str) -> str:
    """Return the address without credentials, for the lock and for messages. A local path is returned unchanged."""
    return without_credentials(_encoded_query(source)) if "://" in source else source


def download_disk(address: Text, to: Path, reporter: Reporter) -> str:
    """Download the disk to `to`, and return its SHA-256."""
    url, public = expanded(Text(_encoded_query(address), address.origin)), public_address(address)
    with reporter.task(f"fetch {public.rpartition('/')[2]}", size_of(url)) as advance:
        try:
            return download(url, to, advance)
        except NotThere:
            raise InputError(f"there is no disk at {public}", hint="check the address", origin=address.origin) from None


def _encoded_query(address: str) -> str:
    """Percent-encode quotes, spaces and `)` in the query.

    The code that hides secrets in messages stops at those characters, and would reveal the rest of the query.
    """
    start, mark, query = address.partition("?")
    return start + mark + re.sub(r"[\s'\")]", lambda character: quote(character[0]), query)
