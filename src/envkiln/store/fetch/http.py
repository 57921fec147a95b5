"""Downloads over HTTP, with the system's certificates, patience, and a hash of what came."""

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
from urllib3.exceptions import HTTPError
from urllib3.util import Retry

from envkiln.base.errors import EnvkilnError, InputError
from envkiln.base.hashing import file_sha256
from envkiln.base.log import log
from envkiln.base.once import once_per_call
from envkiln.base.progress import Advance
from envkiln.base.secrets import redacted
from envkiln.store.fetch.mirrors import Connection

_RESUMES = 4
"""In a row, with none getting further than the one before."""
_CHUNK = 1 << 17
"""A stall loses the part of one that had come."""


class NotThere(Exception):
    """The server answered that it has no such file."""


class Forbidden(EnvkilnError):
    """The server answered 403, which some do for a file that they lack."""


class _Session(requests.Session):
    def prepare_request(self, request: requests.Request) -> requests.PreparedRequest:
        """A token may stand alone before the host, and requests sends no user name that lacks a password."""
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
    """How long a server may be silent."""
    typed = os.environ.get("ENVKILN_TIMEOUT", "").strip() or "60"
    if not typed.isdecimal() or not int(typed):
        raise InputError(f"ENVKILN_TIMEOUT is '{typed}'", hint="give it a whole number of seconds, such as 60")
    return int(typed)


def unreachable(url: str, error: Exception) -> EnvkilnError:
    hint = "check the network, the credentials, and the mirrors that `envkiln doctor` shows"
    kind = Forbidden if getattr(getattr(error, "response", None), "status_code", None) == 403 else EnvkilnError
    # The client names the last address that it tried. That may be a signed one, or part of a variable's value.
    words = re.sub(r" (with|for) url: \S*", "", str(error))
    return kind(redacted(f"can't fetch {url} ({words})"), hint=hint)


def has_netrc_entry(url: str) -> bool:
    return get_netrc_auth(url) is not None


def download(url: str, to: Path, advance: Advance, connection: Connection | None = None, token: str = "") -> str:
    """Save a file, going on where a cut connection left off, and return its SHA-256."""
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
                    # Raw, since some servers call a .tar.gz "gzip-encoded" and the hash is of the file.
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
                log.debug("%s was cut at byte %d; resuming", url, file.tell())
                time.sleep(0.2 * cuts)


def _with_token(token: str, request: requests.PreparedRequest) -> requests.PreparedRequest:
    """requests takes it off again when it is redirected to another host. A plain header would lose against ~/.netrc."""
    request.headers["Authorization"] = f"Bearer {token}"
    return request


def size_of(url: str) -> int | None:
    """If the server tells without sending the file."""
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
