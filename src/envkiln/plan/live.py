"""Finds where an image has copies of the user's files, so that a container can mount the originals there."""

import posixpath
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from packaging.utils import canonicalize_name

from envkiln.base import shipped
from envkiln.base.archives.entry import Tree, parents
from envkiln.model.lock import Lock
from envkiln.plan.packages import python_of
from envkiln.spec.cell import Cell
from envkiln.spec.language.document import Text
from envkiln.spec.local_inputs import local_code, project_folder
from envkiln.spec.pip_sources import direct_of, source_of
from envkiln.spec.source_order import PYTHON_BUILDERS

_NOT_INSTALLED = {"test", "tests", "doc", "docs", "example", "examples", "benchmarks", "scripts", "notebooks"}


class LiveMount(NamedTuple):
    source: Path
    target: str
    listed_as: str
    """The source's path as it appears in the build's list of copied files."""


def live_mounts(cell: Cell, lock: Lock) -> list[LiveMount]:
    """Return the mounts that show the user's files and projects over their copies in a cell's image.

    Those of the cell's parents are included, and each folder comes before its contents.
    """
    parent, extended = cell.parent_cell, cell.parent
    mounts = [*(live_mounts(parent, extended.lock) if parent and extended else ()), *_of_sources(cell, lock)]
    for path, wanted in cell.spec.files.items():
        if wanted.source and (source := _user_path(wanted.source)):
            target = posixpath.join(path, source.name) if path.endswith("/") and source.is_file() else path
            target = "/" + posixpath.normpath(target).strip("/")
            mounts += _each_child(source) if target == "/" else [LiveMount(source, target, target)]
    return sorted({mount.target: mount for mount in mounts}.values(), key=lambda mount: mount.target)


def _each_child(folder: Path) -> list[LiveMount]:
    """Return one mount for each entry of `folder`, because the folder itself can't be mounted on /."""
    return [LiveMount(child, f"/{child.name}", f"/{child.name}") for child in folder.iterdir()]


def _of_sources(cell: Cell, lock: Lock) -> Iterator[LiveMount]:
    packages = [*(one.name for one in lock.conda), *(one.name for one in lock.pypi)]
    for locked in lock.sources:
        source, direct = source_of(cell, locked)[1], direct_of(cell, locked.asked)
        named = direct.place if direct and direct.kind == "folder" else source.path
        if not (named and (folder := _user_path(named))):
            continue
        if source.prefix and (source.builder in ("checkout", "editable") or "EDITABLE" in source.env):
            yield LiveMount(folder, posixpath.normpath(source.prefix), locked.name)
        elif source.builder in PYTHON_BUILDERS:
            python, top = python_of(cell, lock), direct.subdirectory if direct else ""
            code = project_folder(cell, direct) if direct else local_code(cell, source)
            others = {canonicalize_name(name) for name in packages} - {canonicalize_name(locked.name)}
            for path, installed in _packages(code, f"{top}/" if top else "", locked.name):
                # A project folder such as datasets/ is not installed, and must not hide the real package of that name.
                if canonicalize_name(installed) in others:
                    continue
                target = f"{python.prefix}/{python.site_packages}/{installed}"
                yield LiveMount(folder / path, target, f"{locked.name}/{path}")


def _packages(code: Tree, top: str, project: str) -> Iterator[tuple[str, str]]:
    """Yield (path in the project, path under site-packages) for each package or module that pip would install."""
    folders = {posixpath.dirname(path) for path in code if path.endswith("/__init__.py") and path.startswith(top)}
    outermost = (folder for folder in folders if folders.isdisjoint(parents(folder)) and f"{folder}/" != top)
    name = project.replace("-", "_")
    lone = [path for base in (top, f"{top}src/") for path in (base + name, f"{base}{name}.py") if path in code]
    for path in sorted({*outermost, *lone}):
        first, _, rest = (inside := path.removeprefix(top)).partition("/")
        if first not in _NOT_INSTALLED:
            yield path, rest if rest and first in ("src", "lib", "python") else inside


def _user_path(named: Text) -> Path | None:
    """Return the resolved host path for a path in the spec, or None for a file of one of envkiln's own features."""
    path = named.as_path().resolve()
    return None if path.is_relative_to(shipped.EDITIONS.resolve()) else path
