"""Reads all on this host that decides a cell's image, beside its spec and lock. Planning then needs no I/O."""

import os
import posixpath
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from envkiln.base.archives.entry import FOLDER, NEVER_COPIED, BadArchive, Tree, file, link
from envkiln.base.archives.folder import read_file, read_folder
from envkiln.base.archives.hashing import tree_hash
from envkiln.base.archives.trees import normalized, only_these, under
from envkiln.base.errors import InputError, shown
from envkiln.base.hashing import file_sha256, fingerprint
from envkiln.model.lock import Lock
from envkiln.spec.cell import Cell
from envkiln.spec.language.direct import Direct
from envkiln.spec.language.document import Text
from envkiln.spec.language.model import File
from envkiln.spec.language.source import Source
from envkiln.spec.merge import Spec
from envkiln.spec.pip_sources import direct_of, source_of
from envkiln.spec.sm import sm_targets

LAYOUT_MARK = ".envkiln-inputs"
"""A folder that every layout of ours has."""
_MARKS_OF_GENERATED = (LAYOUT_MARK, "pyvenv.cfg", "CACHEDIR.TAG")


class PlacedFile(NamedTuple):
    """One entry of a spec's `files`."""

    path: Text
    wanted: File
    entries: Tree
    """With the empty path for the thing itself."""


@dataclass(frozen=True)
class LocalCode:
    """A source's `path` and `overlay`."""

    tree: Tree = field(default_factory=dict)
    patch_hashes: tuple[str, ...] = ()
    tree_hash: str = fingerprint({})


@dataclass(frozen=True)
class LocalInputs:
    placed: tuple[PlacedFile, ...]
    files: Tree
    """All of `placed`, where it lies in the image."""
    files_hash: str
    code: Mapping[str, LocalCode]
    """By the source's name."""
    sm: tuple[int, ...]
    """Empty unless a source is compiled with nvcc."""


def read_local_inputs(cell: Cell, lock: Lock) -> LocalInputs:
    placed, files = read_files(cell.spec)
    code = {}
    for locked in lock.sources:
        source, direct = source_of(cell, locked)[1], direct_of(cell, locked.asked)
        tree = (project_folder(direct) if direct else {}) | local_code(source)
        code[locked.name] = LocalCode(tree, patch_hashes(source), tree_hash(tree))
    uses_nvcc = any(locked.nvcc for locked in lock.sources)
    return LocalInputs(placed, files, tree_hash(files), code, sm_targets(cell) if uses_nvcc else ())


def read_files(spec: Spec) -> tuple[tuple[PlacedFile, ...], Tree]:
    placed: list[PlacedFile] = []
    tree: Tree = {}
    for path, wanted in spec.files.items():
        try:
            entries = _entries_of(wanted)
            placed.append(PlacedFile(path, wanted, entries))
            if path.endswith("/") and wanted.source and entries[""].kind == "file":
                entries = {wanted.source.as_path().name: entries[""]}
            tree |= under(posixpath.normpath(path).strip("/"), entries)
            normalized(tree)
        except BadArchive as error:
            raise InputError(f"`files` {error}", hint="rename it, or put it elsewhere", origin=path.origin) from None
    return tuple(placed), tree


def local_code(source: Source) -> Tree:
    own = _copied_folder(source.path, only_these(source.only)) if source.path else {}
    return own | (_copied_folder(source.overlay) if source.overlay else {})


def project_folder(direct: Direct) -> Tree:
    """`-e .` often names a whole repository, which also holds a virtual environment, the locks and the built images."""
    if direct.kind != "folder":
        return {}
    top = direct.place.as_path()

    def is_no_code(path: str) -> bool:
        folder = top / path
        holds_locks = folder.name == "locks" and any(folder.glob("*/*py3*.json"))
        is_generated = any(os.path.exists(folder / mark) for mark in _MARKS_OF_GENERATED)
        return folder.name in NEVER_COPIED or folder.suffix == ".egg-info" or holds_locks or is_generated

    return read_folder(top, skip=is_no_code)


def patch_hashes(source: Source) -> tuple[str, ...]:
    return tuple(file_sha256(patch.as_path()) for patch in source.patches)


def _copied_folder(named: Text, is_taken: Callable[[str], bool] = lambda _: True) -> Tree:
    tree = read_folder(
        named.as_path(), skip=lambda path: posixpath.basename(path) in NEVER_COPIED or not is_taken(path)
    )
    # Each build would hold the one before it.
    for path in (path for path in tree if posixpath.basename(path) == LAYOUT_MARK):
        cause = f"{shown(named.as_path())} holds the built images, in {posixpath.dirname(path) or '.'}"
        raise InputError(
            cause, hint="name the folders that you want, or build with another --output", origin=named.origin
        )
    return tree


def _entries_of(wanted: File) -> Tree:
    if wanted.source and wanted.source.as_path().is_dir():
        tree = {"": FOLDER} | _copied_folder(wanted.source)
    elif wanted.source and wanted.source.as_path().is_file():
        tree = {"": read_file(wanted.source.as_path())}
    elif wanted.source:
        raise BadArchive(f"can't copy {shown(wanted.source.as_path())}, which is neither a file nor a folder")
    elif wanted.text is not None:
        tree = {"": file(wanted.text.encode())}
    else:
        tree = {"": link(str(wanted.link)) if wanted.link else FOLDER}
    if wanted.mode:
        tree[""] = replace(tree[""], mode=int(wanted.mode, 8))
    uid, gid = map(int, (wanted.owner or "0:0").split(":"))
    return {path: replace(entry, uid=uid, gid=gid) for path, entry in tree.items()}
