"""Asks a Python package index where a project's files are."""

from urllib.parse import urlsplit

import requests
from pypi_simple import DistributionPackage, NoSuchProjectError, PyPISimple

from envkiln.fetch import http


def files_of(project: str, index: str) -> list[DistributionPackage]:
    try:
        page = PyPISimple(index, session=http.session()).get_project_page(project, http.timeout_seconds())
    except NoSuchProjectError:
        return []
    except requests.RequestException as error:
        raise http.unreachable(index, error) from None
    # As in pip, an index's credentials also open the files on its own host.
    server = urlsplit(index).netloc
    for file in page.packages:
        if (address := urlsplit(file.url)).netloc == server.rpartition("@")[2]:
            file.url = address._replace(netloc=server).geturl()
    return page.packages
