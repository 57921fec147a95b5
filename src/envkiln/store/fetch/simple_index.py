"""Lists a project's files from a Python package index, or from a page of links."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote, urldefrag, urljoin, urlsplit
from urllib.request import url2pathname

import requests

from envkiln.base.addresses import expanded
from envkiln.base.errors import InputError, shown
from envkiln.base.log import log
from envkiln.base.once import once_per_call
from envkiln.base.secrets import redacted
from envkiln.model.lock import PyPIPackage
from envkiln.store.fetch import http

_JSON_OR_HTML = "application/vnd.pypi.simple.v1+json, application/vnd.pypi.simple.v1+html;q=0.5, text/html;q=0.01"


class ListedFile(NamedTuple):
    name: str
    link: str
    page: str
    hashes: Mapping[str, str] = {}
    size: int | None = None
    requires_python: str | None = None
    uploaded: str | None = None
    is_yanked: bool = False

    @property
    def url(self) -> str:
        """Return the file's absolute URL. As in pip, it gets the page's credentials if it is on the same host."""
        parts, server = urlsplit(urljoin(self.page, self.link)), urlsplit(self.page).netloc
        return (parts._replace(netloc=server) if parts.netloc == server.rpartition("@")[2] else parts).geturl()

    def may_be(self, pin: PyPIPackage) -> bool:
        return self.name == pin.file and self.hashes.get("sha256", pin.sha256) == pin.sha256


def files_of(project: str, index: str, others: Iterable[str] = ()) -> list[ListedFile]:
    """Return the files that an index lists for a project, whose name must be normalised.

    If the index answers 403, the `others` projects are tried, to tell a missing project from wrong credentials.
    """
    try:
        return _listed_at(_page_of(project, index)) or []
    except http.Forbidden:
        if _grants_access(index, others):
            return []
        raise


def files_linked_from(place: str) -> list[ListedFile]:
    """Return the files in a `--find-links` location, which is a folder or a page of links."""
    if (files := _listed_at(expanded(place))) is None:
        where = shown(_path(place)) if place.startswith("file:") else redacted(place)
        origin = getattr(place, "origin", None)
        raise InputError(f"{where} does not exist", hint="check `--find-links`", origin=origin)
    return files


def _grants_access(index: str, projects: Iterable[str]) -> bool:
    """Return whether the index serves its root or any of these projects, so that its 403 means "no such project".

    PyTorch's index behaves like that. If an index serves nothing, the credentials are wrong, and a package of the same
    name from another index must not be used instead.
    """
    return any(_answers(_page_of(project, index)) for project in ("", *projects))


def _page_of(project: str, index: str) -> str:
    parts = urlsplit(index)
    return parts._replace(path=f"{parts.path.rstrip('/')}/{project}".rstrip("/") + "/").geturl()


@once_per_call
def _answers(address: str) -> bool:
    try:
        with http.session().get(address, stream=True, timeout=http.timeout_seconds()) as answer:
            return answer.ok
    except requests.RequestException:
        return False


def _listed_at(address: str) -> list[ListedFile] | None:
    """Return the files that an index page or a folder lists, or None if it doesn't exist."""
    log.debug("download %s", address)
    if address.startswith("file:"):
        return _in_folder(_path(address))
    try:
        answer = http.session().get(address, headers={"Accept": _JSON_OR_HTML}, timeout=http.timeout_seconds())
        if answer.status_code == 404:
            return None
        answer.raise_for_status()
        page = ListedFile("", answer.url, address).url
        if "json" in answer.headers.get("Content-Type", ""):
            return [_from_json(file, page) for file in answer.json()["files"]]
        return list(_from_html(answer.content, page))
    except (requests.RequestException, ValueError, KeyError, TypeError) as error:
        raise http.unreachable(address, error) from None


def _path(address: str) -> Path:
    return Path(url2pathname(urlsplit(address).path))


def _in_folder(path: Path) -> list[ListedFile] | None:
    if (page := path / "index.html" if path.is_dir() else path).is_file():
        return list(_from_html(page.read_bytes(), page.as_uri()))
    return [ListedFile(file.name, file.as_uri(), "") for file in sorted(path.iterdir())] if path.is_dir() else None


def _from_json(file: Mapping[str, Any], page: str) -> ListedFile:
    """Parse one file of a JSON index page. pypi-simple's models would take longer than the whole solve."""
    size, python, uploaded = file.get("size"), file.get("requires-python"), _time(file.get("upload-time"))
    return ListedFile(
        file["filename"], file["url"], page, file["hashes"], size, python, uploaded, bool(file.get("yanked"))
    )


def _time(text: Any) -> str | None:
    """Return an upload time if it is an ISO 8601 time with a time zone, or else None."""
    with suppress(ValueError, TypeError):
        if datetime.fromisoformat(text).tzinfo and text[4] == "-":
            return str(text)
    return None


def _from_html(html: bytes, page: str) -> Iterator[ListedFile]:
    from pypi_simple import RepositoryPage, UnsupportedRepoVersionError  # slow to import

    try:
        links = RepositoryPage.from_html(html, page).links
    except UnsupportedRepoVersionError as error:
        raise http.unreachable(page, error) from None
    for link in links:
        url, fragment = urldefrag(link.url)
        algorithm, _, digest = fragment.partition("=")
        attributes = {name.removeprefix("data-"): str(value) for name, value in link.attrs.items()}
        yield ListedFile(
            name=unquote(urlsplit(url).path.rpartition("/")[2]),
            link=url,
            page=page,
            hashes={algorithm: digest} if algorithm in ("md5", "sha1", "sha256", "sha384", "sha512") else {},
            requires_python=attributes.get("requires-python"),
            uploaded=_time(attributes.get("upload-time")),
            is_yanked="yanked" in attributes,
        )
