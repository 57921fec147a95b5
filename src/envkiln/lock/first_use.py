"""Warns about data that a package downloads on first use, unless the cell seems to include that data already.

The answer depends on `run` steps and `env` variables, which are not inputs of a lock, so it is computed each time and
never stored. It is a guess: only the audit sees the image's real files.
"""

from collections.abc import Iterator
from fnmatch import fnmatchcase

from envkiln.base.globs import is_among
from envkiln.model.lock import Lock
from envkiln.spec.cell import Cell
from envkiln.spec.needs import Data


def data_warnings(cell: Cell, lock: Lock) -> Iterator[str]:
    # Packages in a parent's image are the responsibility of whoever built that image.
    inherited = parent.lock.names if (parent := cell.parent) and parent.has_layers else set()
    sdists = (source.sdist for source in lock.sources if source.sdist)
    versions = {pin.name: pin.version for pin in lock.conda} | {pin.name: pin.version for pin in (*lock.pypi, *sdists)}
    told = []
    for name, need in cell.folder.needs.of({name: versions[name] for name in versions.keys() - inherited}):
        if (data := need.data) and data not in told and (cell.cuda or not need.only_for_gpus):
            told.append(data)
            if not _seems_included(cell, lock, data):
                yield f"{name} {need.why}; to include that in the image, add {data.as_a_matrix_has_it(name)}"


def _seems_included(cell: Cell, lock: Lock, data: Data) -> bool:
    spec = cell.spec
    if data.variable in spec.env or any(is_among(name, data.packages) for name in lock.names):
        return True
    if data.model and lock.all_models:
        return True
    if data.fetch and not data.variable and any(_without_its_last_word(data.fetch) in step.script for step in spec.run):
        return True
    words = (word.strip("'\"") for step in spec.run for word in step.script.split())
    texts = [*spec.files, *(file.path for file in lock.all_downloads), *words]
    return any(
        _matches_or_contains(path.rstrip("/"), place)
        for path in texts
        if path.count("/") > 1
        for place in data.found_at
    )


def _without_its_last_word(command: str) -> str:
    """Drop the last word of a download command. That word names a model, and the user may choose another model."""
    return command.rpartition(" ")[0] if command.count(" ") > 1 else command


def _matches_or_contains(path: str, place: str) -> bool:
    """Return whether `path` matches the glob `place`, or is a folder that contains it.

    A general folder such as /usr/share contains too much to count.
    """
    folder = place.partition("*")[0]
    return fnmatchcase(path, place) or (
        folder.startswith(f"{path}/") and path.count("/") >= min(3, folder.count("/") - 1)
    )
