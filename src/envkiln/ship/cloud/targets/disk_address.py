"""Downloads a source disk, whose address may hold a password or a token, as it is or as `${VARIABLE}`."""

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
    """For the lock and for messages. A path stays as it is."""
    return without_credentials(_encoded_query(source)) if "://" in source else source


def download_disk(address: Text, to: Path, reporter: Reporter) -> str:
    """Returns its SHA-256."""
    url, public = expanded(Text(_encoded_query(address), address.origin)), public_address(address)
    with reporter.task(f"fetch {public.rpartition('/')[2]}", size_of(url)) as advance:
        try:
            return download(url, to, advance)
        except NotThere:
            raise InputError(f"there is no disk at {public}", hint="check it", origin=address.origin) from None


def _encoded_query(address: str) -> str:
    """In a message, a quote or a space ends an address, and the rest of its query would be shown."""
    start, mark, query = address.partition("?")
    return start + mark + re.sub(r"[\s'\")]", lambda character: quote(character[0]), query)
