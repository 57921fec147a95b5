"""Turns the Python packages of a pixi environment into pip's lines and indexes."""

import re
from collections import defaultdict
from collections.abc import Sequence
from urllib.parse import parse_qsl

from envkiln.base.errors import InputError
from envkiln.spec.imported.lines.declared import Declared, Note
from envkiln.spec.imported.lines.generated import regenerate_hint
from envkiln.spec.imported.lines.pinned_files import address_line, host_of, is_on_the_public_index, version_line
from envkiln.spec.imported.pixi.model import PixiEnvironment, PixiPackage
from envkiln.spec.language.document import Text
from envkiln.spec.language.model import Index

_ARCHIVE = re.compile(r"\.(whl|zip|tgz|tar(\.\w+)?)$")
_FIRST_WITHOUT_EDITABLE = 7


def add_pypi_packages(
    declared: Declared, packages: Sequence[tuple[Text, PixiPackage]], environment: PixiEnvironment, version: int
) -> None:
    """Add a pixi environment's PyPI packages and indexes to `declared`.

    `packages` pairs each package with its location.
    """
    listed = {index.rstrip("/") for index in environment.indexes}
    own_indexes: dict[Text, list[Text]] = defaultdict(list)
    for location, package in packages:
        if not package.name:
            raise InputError("this package has no name", hint=regenerate_hint("pixi lock"), origin=location.origin)
        if location.startswith("git+"):
            declared.pip.append(address_line(package.name, _at_its_commit(location)))
        elif ("://" not in location or location.startswith("file:")) and not _ARCHIVE.search(location):
            # For a folder, the lock's hash is that of its pyproject.toml, so don't use it.
            folder = Text(location if re.match(r"[./]|file:", location) else f"./{location}", location.origin)
            line = address_line(package.name, folder)
            declared.pip.append(Text(f"-e {folder}", line.origin) if package.editable else line)
            if version >= _FIRST_WITHOUT_EDITABLE:
                text = f"{package.name} is not installed as editable, since only pixi's manifest says if it should be"
                declared.notes.append(Note(location.origin, text))
        elif package.version and _is_from_an_index(location, package, environment):
            declared.pip.append(version_line(package.name, package.version, location, package.sha256))
            if package.index and package.index.rstrip("/") not in listed:
                own_indexes[package.index].append(package.name)
        else:
            address = Text(location.removeprefix("direct+"), location.origin)
            declared.pip.append(address_line(package.name, address, package.sha256))
    declared.indexes += (Index(url=index, only=tuple(projects)) for index, projects in own_indexes.items())
    # pixi searches the default index last.
    declared.indexes += (Index(url=index) for index in (*environment.indexes[1:], *environment.indexes[:1]))


def _is_from_an_index(location: Text, package: PixiPackage, environment: PixiEnvironment) -> bool:
    """Return whether a package comes from an index that the lock names.

    Before format 7, the lock omits an index that only one requirement uses.
    """
    pages = [page.url.rstrip("/") for page in environment.find_links if page.url]
    if not location.startswith(("http://", "https://")):
        return False
    if package.index:
        return package.index.rstrip("/") not in pages
    hosts = set(map(host_of, environment.indexes)) - set(map(host_of, pages))
    return is_on_the_public_index(location) or host_of(location) in hosts


def _at_its_commit(location: Text) -> Text:
    """Convert pixi's git location, REPOSITORY?branch=…&subdirectory=…#COMMIT, to pip's syntax.

    Early versions of pixi already wrote pip's syntax, which is returned unchanged.
    """
    address, _, commit = location.partition("#")
    if not re.fullmatch(r"[0-9a-f]{40,64}", commit):
        return location
    repository, _, query = address.partition("?")
    subdirectory = dict(parse_qsl(query)).get("subdirectory")
    repository = re.sub(r"(://[^/]*/[^@]*)@.*", r"\1", repository)
    return Text(f"{repository}@{commit}" + (f"#subdirectory={subdirectory}" if subdirectory else ""), location.origin)
