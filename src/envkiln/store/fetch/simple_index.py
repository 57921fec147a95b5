"""Asks a Python package index where a project's files are."""

from urllib.parse import urlsplit

import requests
from pypi_simple import ACCEPT_JSON_PREFERRED, DistributionPackage, ProjectPage, PyPISimple

from envkiln.base.log import log
from envkiln.store.fetch import http


def files_of(project: str, index: str, named: str | None = None) -> list[DistributionPackage]:
    address = PyPISimple(index, session=http.session()).get_project_url(project)
    log.debug("download %s", address)
    try:
        answer = http.session().get(address, headers={"Accept": ACCEPT_JSON_PREFERRED}, timeout=http.timeout_seconds())
        if answer.status_code == 404:
            return []
        answer.raise_for_status()
        page = _page(answer, project, named)
    except requests.RequestException as error:
        raise http.unreachable(index, error) from None
    # As in pip, an index's credentials also open the files on its own host.
    server = urlsplit(index).netloc
    for file in page.packages:
        if (parts := urlsplit(file.url)).netloc == server.rpartition("@")[2]:
            file.url = parts._replace(netloc=server).geturl()
    return [file for file in page.packages if named in (None, file.filename)]


def _page(answer: requests.Response, project: str, named: str | None) -> ProjectPage:
    if not (named and "json" in answer.headers.get("Content-Type", "")):
        return ProjectPage.from_response(answer, project)
    # Parsing the thousands of other files takes longer than fetching this one.
    data = answer.json()
    files = [listed for listed in data.get("files", ()) if listed.get("filename") == named]
    return ProjectPage.from_json_data(data | {"files": files}, answer.url)
