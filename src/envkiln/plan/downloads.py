"""Plans the layers for a cell's models, and for its `files` entries that have a `url`."""

import json
import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from envkiln.base.archives.entry import Tree, file, link, parents
from envkiln.base.archives.hashing import tree_hash
from envkiln.base.errors import Origin
from envkiln.base.formatting import and_more
from envkiln.model.download_rules import DownloadRules
from envkiln.model.editions import Edition
from envkiln.model.lock import Download, HubFile, Input, Lock, LockedModel, ModelFile
from envkiln.plan.packages import python_of
from envkiln.plan.recipes import Recipe, Stack
from envkiln.spec.cell import Cell
from envkiln.spec.downloads import wanted_files


@dataclass(frozen=True)
class PlacedDownload:
    path: str
    """The path in the image, without a leading slash."""
    sha256: str
    pin: Download | HubFile = field(compare=False)
    """The lock's pin for the file.

    It is not part of the cache key, so a later commit of a model with the same weights reuses its layers.
    """
    mode: int = 0o644
    owner: tuple[int, int] = (0, 0)
    origin: Origin | None = field(default=None, compare=False)


@dataclass(frozen=True, eq=False)
class DownloadLayer(Recipe):
    """A layer of downloaded files. A model may be private, so the layer is uploaded only after the gate has passed."""

    kind = "Downloads"
    files: tuple[PlacedDownload, ...]
    below: Stack
    """The system layers, whose folders and symlinks a file's path may go through. Empty if there are only models."""
    tree: Tree = field(default_factory=dict, compare=False)
    """The extra files and symlinks that let programs load the models by name."""
    content: str = ""
    """The hash of `tree`."""

    @property
    def holds_bulk_data(self) -> bool:
        return True

    @property
    def inputs(self) -> tuple[Input, ...]:
        return tuple(one.pin for one in self.files)

    @property
    def beneath(self) -> Stack:
        return self.below


class DownloadLayers(NamedTuple):
    for_the_state: Stack = ()
    """The downloaded libraries and settings that ldconfig or conda's scripts need, which go below those scripts' layer.
    """
    others: Stack = ()
    """The other downloads. They go higher, so that running ldconfig and conda's scripts never unpacks model weights."""


def plan_downloads(cell: Cell, lock: Lock, system: Stack) -> DownloadLayers:
    if not ((lock.all_models or lock.downloads) and (rules := cell.rules.downloads) and (own := cell.rules.own_layers)):
        return DownloadLayers()

    def layer(label: str, files: Sequence[PlacedDownload], tree: Tree) -> DownloadLayer:
        below = system if any(isinstance(one.pin, Download) for one in files) else ()
        return DownloadLayer(label, cell.rules, tuple(files), below, tree, tree_hash(tree))

    inherited = _blobs(lock.extends.models if lock.extends else (), rules)
    files = [one for path, one in _blobs(lock.models, rules).items() if path not in inherited]
    files += _with_urls(cell, lock)
    is_read = re.compile("|".join([*own.read_by_the_state, *own.edited_by_the_state])).fullmatch
    read, files = [one for one in files if is_read(one.path)], [one for one in files if not is_read(one.path)]
    large = _in_groups([one for one in files if one.pin.size >= rules.large_bytes], rules.most_layers - 1)
    layers = [layer(f"download: {group[0].pin.file}{and_more(group)}", group, {}) for group in large]
    small, tree = [one for one in files if one.pin.size < rules.large_bytes], _by_name(cell, lock, rules)
    layers += [layer("small downloads", small, tree)] if small or tree else []
    return DownloadLayers((layer("downloaded libraries", read, {}),) if read else (), tuple(layers))


def _by_name(cell: Cell, lock: Lock, rules: DownloadRules) -> Tree:
    tree: Tree = {}
    # Add the import hook for inherited models too, since a cell may use another Python than its parent.
    if lock.all_models:
        python = python_of(cell, lock)
        module = f"{python.prefix[1:]}/{python.site_packages}/{rules.models_module}"
        tree[f"{module}.py"] = file(models_module(cell.rules, rules.models_folder).encode())
        tree[f"{module}.pth"] = file(f"import {rules.models_module}\n".encode())
    for model in lock.models:
        tree |= _snapshot(model, rules)
        # Give programs that don't use huggingface_hub a plain path to the model.
        path, snapshot = f"{rules.models_folder}/{model.repo}", f"/{_folder_of(model, rules)}/snapshots/{model.commit}"
        tree[path[1:]] = link(posixpath.relpath(snapshot, posixpath.dirname(path)))
    return tree


def models_module(edition: Edition, folder: str) -> str:
    return edition.text("templates/hub_models.py").replace('FOLDER = ""', f"FOLDER = {json.dumps(folder)}")


def _folder_of(model: LockedModel, rules: DownloadRules) -> str:
    return f"{rules.models_folder[1:]}/models--{model.repo.replace('/', '--')}"


def _blob_of(pin: ModelFile) -> str:
    """Return the path of a model's file under blobs/ in the Hugging Face cache.

    It ends with the file's name, which the gate uses to check and report it.
    """
    return f"blobs/{pin.sha256}-{posixpath.basename(pin.path)[-40:]}"


def _blobs(models: Sequence[LockedModel], rules: DownloadRules) -> Mapping[str, PlacedDownload]:
    placed = (
        PlacedDownload(f"{_folder_of(model, rules)}/{_blob_of(pin)}", pin.sha256, pin)
        for model in models
        for pin in model.inputs
    )
    return {one.path: one for one in placed}


def _snapshot(model: LockedModel, rules: DownloadRules) -> Tree:
    """Return the symlinks and small files that make a model appear in the image's Hugging Face cache.

    The files under refs/ map `main` and the requested revision to the pinned commit.
    """
    tree = {f"refs/{name}": file(model.commit.encode()) for name in ("main", model.revision) if name}
    for one in model.files:
        tree[f"snapshots/{model.commit}/{one.path}"] = link("../" * (one.path.count("/") + 2) + _blob_of(one))
    described = model.model_dump(include={"repo", "full_name", "revision", "commit", "task", "library"})
    tree["locked.json"] = file(json.dumps(described, sort_keys=True).encode())
    # A branch such as main/x would need refs/main to be a folder, but that is a file. So drop its ref.
    tree = {path: entry for path, entry in tree.items() if not path.startswith("refs/main/")}
    return {f"{_folder_of(model, rules)}/{path}": entry for path, entry in tree.items()}


def _with_urls(cell: Cell, lock: Lock) -> Iterator[PlacedDownload]:
    pins = {pin.path: pin for pin in lock.downloads}
    for path, url, wanted in wanted_files(cell):
        for above in parents(path):
            if above in pins:
                hint = "download it to another folder"
                raise cell.error(f"downloads {path}, but `files` puts a file at {above}", hint=hint, at=url)
        uid, gid = map(int, (wanted.owner or "0:0").split(":"))
        mode = int(wanted.mode or "644", 8)
        yield PlacedDownload(path[1:], pins[path].sha256, pins[path], mode, (uid, gid), url.origin)


def _in_groups(files: Sequence[PlacedDownload], most: int) -> list[list[PlacedDownload]]:
    """Split `files` into at most `most` layers, by merging the two smallest neighbours (usually shards
    of one model).
    """
    groups, sizes = [[one] for one in files], [one.pin.size for one in files]
    while len(groups) > most:
        first = min(range(len(groups) - 1), key=lambda place: sizes[place] + sizes[place + 1])
        groups[first] += groups.pop(first + 1)
        sizes[first] += sizes.pop(first + 1)
    return groups
