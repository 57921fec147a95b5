"""Lists the models and files that a cell downloads into its own layers."""

import posixpath
from typing import NamedTuple
from urllib.parse import unquote

from envkiln.base.archives.entry import WHITEOUT, Tree
from envkiln.spec.cell import Cell
from envkiln.spec.language.document import Text
from envkiln.spec.language.hub_model import HubModel
from envkiln.spec.language.model import File


class WantedFile(NamedTuple):
    path: str
    """The file's path in the image."""
    url: Text
    file: File


def wanted_models(cell: Cell) -> list[HubModel]:
    """Return the Hugging Face models that the cell must download, sorted by name.

    A cell that extends a lock file has no parent image to get models from, so it downloads that lock's models too.
    """
    models: dict[str, HubModel] = {}
    if cell.extends and not cell.inherits_layers and (parent := cell.parent):
        origin = parent.named.origin
        for pin in parent.lock.all_models:
            models[pin.repo.lower()] = HubModel.model_construct(
                repo=Text(pin.repo, origin),
                revision=Text(pin.revision, origin) if pin.revision else None,
                only=tuple(Text(glob, origin) for glob in pin.only),
            )
    models |= {model.repo.lower(): model for model in cell.spec.models}
    return [models[name] for name in sorted(models)]


def wanted_files(cell: Cell) -> list[WantedFile]:
    files: dict[str, WantedFile] = {}
    for typed, file in cell.spec.downloads.items():
        assert file.url
        path = posixpath.normpath(f"/{typed.strip('/')}")
        path = posixpath.join(path, _file_name(cell, file.url)) if typed.endswith("/") or path == "/" else path
        if files.setdefault(path, wanted := WantedFile(path, file.url, file)) is not wanted:
            raise cell.error(f"downloads two files to {path}", hint="give one of them another path", at=typed)
    return [files[path] for path in sorted(files)]


def without_downloads(tree: Tree, cell: Cell) -> Tree:
    """Return the local files in `tree`, without those at or below a path where the cell puts a file from a URL."""
    taken = tuple(f"{wanted.path[1:]}/" for wanted in wanted_files(cell))
    return {path: entry for path, entry in tree.items() if not f"{path}/".startswith(taken)}


def _file_name(cell: Cell, url: Text) -> str:
    _, slash, name = url.partition("#")[0].partition("?")[0].split("://")[-1].rpartition("/")
    name = unquote(name)
    if not slash or name in ("", ".", "..") or name.startswith(WHITEOUT) or any(mark in name for mark in "$/\0\n"):
        raise cell.error(
            "can't derive a file name from `url`", hint="end the path under `files` with a file name, not /", at=url
        )
    return name
