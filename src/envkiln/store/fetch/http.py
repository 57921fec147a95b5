"""Downloads files over HTTP with the system's certificates, retrying and resuming, and hashes what it receives."""

import hashlib
import os
import re
import shutil
import ssl
import time
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

import requests
from requests.adapters import HTTPAdapter
from requests.utils import get_netrc_auth
from urllib3.exceptions import HTTPError, MaxRetryError
from urllib3.util import Retry

from envkiln.base.errors import EnvkilnError, InputError
from envkiln.base.hashing import file_sha256
from envkiln.base.log import log
from envkiln.base.once import once_per_call
from envkiln.base.progress import Advance
from envkiln.base.secrets import redacted
from envkiln.store.fetch.mirrors import Connection

_RESUMES = 4
"""The number of times in a row that a download is resumed without making progress."""
_CHUNK = 1 << 17
"""The read size. It is small because a stalled connection loses the incomplete chunk."""


class NotThere(Exception):
    """An error for a server's answer that the file doesn't exist."""


class Forbidden(EnvkilnError):
    """An error for status 403, which some servers also send for a file that doesn't exist."""


class _Session(requests.Session):
    def prepare_request(self, request: requests.Request) -> requests.PreparedRequest:
        """Give a token in a URL an empty password, because requests doesn't send a user name without a password."""
        request.url = re.sub(r"^(https?://[^/:@]+)@", r"\1:@", str(request.url))
        return super().prepare_request(request)


@once_per_call
def session() -> requests.Session:
    client = _Session()
    system = ssl.get_default_verify_paths()
    client.verify = system.cafile or system.capath or True
    retry = Retry(total=5, connect=2, backoff_factor=0.5, status_forcelist=(429, 500, 502, 503, 504))
    for scheme in ("http://", "https://"):
        client.mount(scheme, HTTPAdapter(max_retries=retry, pool_maxsize=32))
    return client


def timeout_seconds() -> int:
    """Return how many seconds to wait for a silent server: ENVKILN_TIMEOUT, or 60."""
    typed = os.environ.get("ENVKILN_TIMEOUT", "").strip() or "60"
    if not typed.isdecimal() or not int(typed):
        raise InputError(
            f"ENVKILN_TIMEOUT is '{typed}', which is not valid", hint="give it a whole number of seconds, such as 60"
        )
    return int(typed)


def unreachable(url: str, error: Exception) -> EnvkilnError:
    hint = "check the network, the credentials, and the mirrors that `envkiln doctor` shows"
    kind = Forbidden if getattr(getattr(error, "response", None), "status_code", None) == 403 else EnvkilnError
    # Remove the last URL that requests tried from its message. It may be signed, or contain a variable's value.
    words = re.sub(r" (with|for) url: \S*", "", _reason_of(error))
    return kind(redacted(f"can't fetch {url} ({words})"), hint=hint)


def _reason_of(error: Exception) -> str:
    """Return why a request failed. For a failed connection, leave out the wrappers that urllib3 puts around it."""
    if not (error.args and isinstance(retries := error.args[0], MaxRetryError) and retries.reason):
        return str(error)
    root: BaseException = retries.reason
    while root.__cause__:
        root = root.__cause__
    where = "the proxy" if isinstance(error, requests.exceptions.ProxyError) else retries.pool.host
    return f"{where}: {getattr(root, 'strerror', None) or root}"


def has_netrc_entry(url: str) -> bool:
    return get_netrc_auth(url) is not None


def download(url: str, to: Path, advance: Advance, connection: Connection | None = None, token: str = "") -> str:
    """Download a URL to `to`, resuming if the connection drops, and return the file's SHA-256."""
    log.debug("download %s", url)
    if url.startswith("file:"):
        return _copy(Path(url2pathname(urlsplit(url).path)), to)
    digest, cuts, furthest = hashlib.sha256(), 0, 0
    auth = partial(_with_token, token) if token else None
    with to.open("wb") as file:
        while True:
            headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={file.tell()}-"} if file.tell() else {})
            try:
                with session().get(
                    url, headers=headers, auth=auth, stream=True, timeout=timeout_seconds(), **connection or {}
                ) as response:
                    if response.status_code in (404, 410):
                        log.debug("%s answered %d", url, response.status_code)
                        raise NotThere
                    response.raise_for_status()
                    if response.status_code != 206:
                        advance(-file.tell())
                        digest = hashlib.sha256()
                        file.seek(0)
                        file.truncate()
                    # Read raw bytes. Some servers label a .tar.gz as gzip-encoded, but the hash is of the compressed
                    # file.
                    for chunk in response.raw.stream(_CHUNK, decode_content=False):
                        file.write(chunk)
                        digest.update(chunk)
                        advance(len(chunk))
                return digest.hexdigest()
            except requests.RequestException as error:
                raise unreachable(url, error) from None
            except HTTPError as error:
                cuts, furthest = 1 if file.tell() > furthest else cuts + 1, max(furthest, file.tell())
                if cuts > _RESUMES:
                    raise unreachable(url, error) from None
                log.debug("%s was interrupted at byte %d; resuming", url, file.tell())
                time.sleep(0.2 * cuts)


def _with_token(token: str, request: requests.PreparedRequest) -> requests.PreparedRequest:
    """Add a bearer token to a request. As an `auth` function it overrides ~/.netrc, which a plain header wouldn't.

    requests removes the token again on a redirect to another host.
    """
    request.headers["Authorization"] = f"Bearer {token}"
    return request


def size_of(url: str) -> int | None:
    """Return a file's size from a HEAD request: None if the request fails, and 0 if the server gives no size."""
    log.debug("ask the size of %s", url)
    try:
        response = session().head(
            url, headers={"Accept-Encoding": "identity"}, allow_redirects=True, timeout=timeout_seconds()
        )
    except requests.RequestException:
        return None
    return int(response.headers.get("Content-Length", 0)) if response.ok else None


def _copy(source: Path, to: Path) -> str:
    if not source.is_file():
        raise NotThere
    return file_sha256(Path(shutil.copyfile(source, to)))
