"""Downloads a source disk, whose address may hold a password or a token, as it is or as `${VARIABLE}`."""

import os
import re
from pathlib import Path
from urllib.parse import quote

from envkiln.base.errors import EnvkilnError, InputError
from envkiln.base.progress import Reporter
from envkiln.base.secrets import expanded, without_credentials
from envkiln.spec.document import Text
from envkiln.store.fetch.http import NotThere, download, size_of

# Only with braces: a signed address may have a $ of its own.
_VARIABLE = re.compile(r"\$\{(\w+)\}", re.ASCII)
_USER = re.compile(r"(?<=://)[^/]*(?=@)")
_QUERY = re.compile(r"\?\S+")


def public_address(source: str) -> str:
    """For the lock and for messages. A path stays as it is."""
    return without_credentials(_encoded_query(source)) if "://" in source else source


def download_disk(address: Text, to: Path, reporter: Reporter) -> str:
    """Returns its SHA-256."""
    url, public = _filled(address), public_address(address)
    with reporter.task(f"fetch {public.rpartition('/')[2]}", size_of(url)) as advance:
        try:
            return download(url, to, advance)
        except NotThere:
            raise InputError(f"there is no disk at {public}", hint="check it", origin=address.origin) from None
        except EnvkilnError as error:
            # urllib3 names a path and its query with no host, which is not taken for an address.
            raise type(error)(_QUERY.sub("", error.cause), hint=error.hint) from None


def _filled(address: Text) -> str:
    def value(variable: re.Match[str]) -> str:
        if not os.environ.get(variable[1]):
            cause = f"the source's address needs the variable {variable[1]}, which is not set"
            raise InputError(cause, hint="set it in the environment", origin=address.origin)
        return expanded(variable[0])

    def user(typed: re.Match[str]) -> str:
        # A / or # in a password would end the host's name.
        return quote(_VARIABLE.sub(value, typed[0]), safe=":%")

    return _VARIABLE.sub(value, _encoded_query(_USER.sub(user, address, count=1)))


def _encoded_query(address: str) -> str:
    """In a message, a quote or a space ends an address, and the rest of its query would be shown."""
    start, mark, query = address.partition("?")
    return start + mark + re.sub(r"[\s'\")]", lambda character: quote(character[0]), query)
