"""Asks a Python package index where a project's files are."""

from collections.abc import Iterable
from urllib.parse import urlsplit

import requests
from pypi_simple import (
    ACCEPT_JSON_PREFERRED,
    DistributionPackage,
    ProjectPage,
    PyPISimple,
    UnsupportedContentTypeError,
    UnsupportedRepoVersionError,
)

from envkiln.base.log import log
from envkiln.store.fetch import http

_open_indexes: set[str] = set()


def files_of(project: str, index: str, named: str | None = None) -> list[DistributionPackage]:
    address = PyPISimple(index, session=http.session()).get_project_url(project)
    log.debug("download %s", address)
    try:
        answer = http.session().get(address, headers={"Accept": ACCEPT_JSON_PREFERRED}, timeout=http.timeout_seconds())
        if answer.status_code == 404 or (answer.status_code == 403 and lets_us_in(index)):
            return []
        answer.raise_for_status()
        page = _page(answer, project, named)
    except (requests.RequestException, ValueError, UnsupportedContentTypeError, UnsupportedRepoVersionError) as error:
        raise http.unreachable(index, error) from None
    # As in pip, an index's credentials also open the files on its own host.
    server = urlsplit(index).netloc
    for file in page.packages:
        if (parts := urlsplit(file.url)).netloc == server.rpartition("@")[2]:
            file.url = parts._replace(netloc=server).geturl()
    return [file for file in page.packages if named in (None, file.filename)]


def lets_us_in(index: str, projects: Iterable[str] = ()) -> bool:
    """Whether its 403 means "no such project", as PyTorch's does. From an index that answers nothing else, it means
    that our credentials are wrong, and a package of that name elsewhere must not stand in for its own."""
    if index not in _open_indexes:
        pages = [f"{index.rstrip('/')}/", *map(PyPISimple(index, session=http.session()).get_project_url, projects)]
        if any(map(_answers, pages)):
            _open_indexes.add(index)
    return index in _open_indexes


def _answers(address: str) -> bool:
    try:
        with http.session().get(address, stream=True, timeout=http.timeout_seconds()) as answer:
            return answer.ok
    except requests.RequestException:
        return False


def _page(answer: requests.Response, project: str, named: str | None) -> ProjectPage:
    if not (named and "json" in answer.headers.get("Content-Type", "")):
        return ProjectPage.from_response(answer, project)
    # Parsing the thousands of other files takes longer than fetching this one.
    data = answer.json()
    files = [listed for listed in data.get("files", ()) if listed.get("filename") == named]
    return ProjectPage.from_json_data(data | {"files": files}, answer.url)
