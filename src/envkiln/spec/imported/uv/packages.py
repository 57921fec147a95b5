"""Converts a package in uv.lock to a dependency that only its locked files can satisfy."""

import os
import posixpath
import re
from dataclasses import replace
from urllib.parse import parse_qsl

from envkiln.spec.imported.lines.declared import UserFile
from envkiln.spec.imported.projects.dependency import Dependency, git_address, path_address, with_subdirectory
from envkiln.spec.imported.projects.lock_files import limited_to_files, version_in
from envkiln.spec.imported.projects.pip_collector import PipCollector
from envkiln.spec.imported.projects.toml_values import TomlValue, read_toml
from envkiln.spec.imported.uv.settings import flat_indexes
from envkiln.spec.language.document import Text


def locked_dependency(package: TomlValue, lines: PipCollector) -> Dependency:
    source, files = package["source"], [*package["sdist"].one_or_many(), *package["wheels"].elements()]
    found = limited_to_files(package, files)
    if source["registry"]:
        index = source["registry"].text()
        if "://" not in index:
            folder = next((posixpath.dirname(file["path"].text("")) for file in files if file.is_table), "")
            index = Text(posixpath.normpath(posixpath.join(index, folder)), index.origin)
        if "://" not in index or re.search(r"\.html?$", index):
            lines.flat.add(index)
        return replace(found, versions=f"=={version_in(package['version'])}", index=index)
    if source["git"]:
        address, _, commit = source["git"].text().partition("#")
        repository, _, query = address.partition("?")
        if not commit:
            raise source.error(f"{found.name} has no commit", "add it after a #")
        return replace(found, address=git_address(repository, commit, dict(parse_qsl(query)).get("subdirectory", "")))
    if source["url"]:
        return replace(found, address=with_subdirectory(source["url"].text(), source["subdirectory"].text("")))
    path = source["editable"] or source["directory"] or source["path"]
    return replace(found, address=path_address(path.text()), is_editable=bool(source["editable"]))


def flat_indexes_beside(file: UserFile, lines: PipCollector) -> list[Text]:
    """Return the find-links URLs from the pyproject.toml and uv.toml beside a uv.lock.

    The lock records them like normal indexes, so only the settings tell them apart.
    """
    found = []
    for name in ("pyproject.toml", "uv.toml"):
        if os.path.isfile(path := file.path.with_name(name)):
            settings = read_toml(path, lines.declared.files)
            found += flat_indexes(settings if name == "uv.toml" else settings["tool"]["uv"])
    return found
