"""Plans the layer of a spec's `files`, `accounts` and working folder."""

import hashlib
import posixpath
from collections.abc import Callable
from dataclasses import replace

from envkiln.archives.entry import FOLDER, NEVER_COPIED, BadArchive, Entry, Tree, file, link
from envkiln.archives.folder import read_file, read_folder
from envkiln.archives.trees import normalized, under
from envkiln.errors import InputError, shown
from envkiln.hashing import fingerprint
from envkiln.oci.layout import INPUTS
from envkiln.plan.recipes import Files, Stack
from envkiln.spec.cell import Cell
from envkiln.spec.document import Text
from envkiln.spec.merge import Spec
from envkiln.spec.model import File


def plan_files(cell: Cell, system: Stack) -> Stack:
    spec, tree = cell.spec, files_of(cell, cell.spec)
    folders = (posixpath.normpath(spec.workdir).strip("/"),) if spec.workdir else ()
    if not (tree or spec.accounts or folders):
        return ()
    return (Files("files", tree, tree_hash(tree), spec.accounts, folders, system),)


def files_of(cell: Cell, spec: Spec) -> Tree:
    tree: Tree = {}
    for path, wanted in spec.files.items():
        try:
            entries = entries_of(wanted)
            if path.endswith("/") and wanted.source and entries[""].kind == "file":
                entries = {wanted.source.as_path().name: entries[""]}
            tree |= under(posixpath.normpath(path).strip("/"), entries)
            normalized(tree)
        except BadArchive as error:
            raise cell.error(f"{error}", hint="rename it, or put it elsewhere", at=path) from None
    return tree


def copied_folder(named: Text, is_taken: Callable[[str], bool] = lambda _: True) -> Tree:
    tree = read_folder(
        named.as_path(), skip=lambda path: posixpath.basename(path) in NEVER_COPIED or not is_taken(path)
    )
    # Each build would hold the one before it.
    for path in (path for path in tree if posixpath.basename(path) == INPUTS):
        cause = f"{shown(named.as_path())} holds the built images, in {posixpath.dirname(path) or '.'}"
        raise InputError(
            cause, hint="name the folders that you want, or build with another --output", origin=named.origin
        )
    return tree


def tree_hash(tree: Tree) -> str:
    def described(entry: Entry) -> object:
        digest = hashlib.sha256()
        for chunk in entry.chunks():
            digest.update(chunk)
        return entry.kind, entry.mode, entry.uid, entry.gid, entry.target, digest.hexdigest()

    return fingerprint({path: described(entry) for path, entry in tree.items()})


def entries_of(wanted: File) -> Tree:
    """With the empty path for the thing itself."""
    if wanted.source and wanted.source.as_path().is_dir():
        tree = {"": FOLDER} | copied_folder(wanted.source)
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
