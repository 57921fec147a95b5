"""Makes a layer of the user's files and accounts."""

import posixpath
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace

from envkiln.base.archives.entry import EPOCH, FOLDER, Entry, Tree
from envkiln.base.archives.hashing import tree_hash
from envkiln.base.archives.trees import resolved, stacked, through_links, with_parents
from envkiln.base.errors import InputError
from envkiln.layers.bytecode import with_bytecode
from envkiln.layers.job import Job, LayerFiles
from envkiln.layers.local import changed_meanwhile, spooled_copy, verified
from envkiln.layers.stock_user import without_stock_user
from envkiln.plan.recipes import FilesLayer, OwnFiles, RecordsOverSteps, Stack
from envkiln.spec.language.document import Text
from envkiln.spec.language.model import Account


def make_files(recipe: FilesLayer, job: Job) -> LayerFiles:
    own = spooled_copy(recipe.tree, job.spool, f"the layer of {recipe.label}")
    if tree_hash(own) != recipe.content:
        raise changed_meanwhile(f"the layer of {recipe.label}")
    # Only accounts need the contents of lower files. Otherwise use outlines, to avoid downloading a parent image.
    is_outline_enough = recipe.edition.own_layers and not recipe.accounts
    below = stacked(
        job.lower.outline(one) if is_outline_enough else job.lower.unpacked(one).tree for one in recipe.below
    )
    tree = {path: FOLDER for path in recipe.folders if resolved(path, below) not in below}
    tree |= _accounts(recipe.accounts, below | own)
    return LayerFiles({recipe.label: _added(own, tree, below)})


def make_own_files(recipe: OwnFiles, job: Job) -> LayerFiles:
    own = {path: verified(entry, recipe.hashes[path], recipe.label) for path, entry in recipe.tree.items()}
    own = with_bytecode(own, recipe.hashes, recipe.python, job)
    return LayerFiles({recipe.label: fitted(own, recipe.below, job)})


def fitted(tree: Tree, below: Stack, job: Job) -> Tree:
    """Return `tree` adjusted so that it doesn't overwrite the symlinks and folders of the layers `below`."""
    return _added(tree, {}, stacked(map(job.lower.outline, below)))


def _added(own: Tree, tree: Tree, below: Tree) -> Tree:
    def is_there(path: str) -> bool:
        return path in tree or bool((old := below.get(resolved(path, below))) and old.kind == "folder")

    # Copying a folder to /tmp or /home/me adds to it, and must not change its owner or permissions.
    return through_links(tree | {path: one for path, one in own.items() if one != FOLDER or not is_there(path)}, below)


def make_records_over_steps(recipe: RecordsOverSteps, job: Job) -> LayerFiles:
    """Make the top layer, with the image's spec and lock.

    Each file gets the owner that `run` steps gave its folder, as if their `chown` had covered it.
    """
    folders = {
        path: entry
        for step in recipe.below
        for path, entry in job.lower.outline(step).items()
        if entry.kind == "folder"
    }
    tree = with_parents(recipe.tree, folders)
    for path, entry in recipe.tree.items():
        folder = tree[posixpath.dirname(path)]
        tree[path] = replace(entry, uid=folder.uid, gid=folder.gid)
    return LayerFiles({recipe.label: tree})


def _accounts(accounts: Mapping[Text, Account], below: Tree) -> Tree:
    tree = without_stock_user(accounts, below)
    for name, account in accounts.items():
        gid = account.uid if account.gid is None else account.gid
        for path, line in _lines(name, account, gid, below | tree):
            if old := tree.get(path) or below.get(path):
                tree[path] = replace(old, data=old.read() + f"{line}\n".encode())
        tree[account.home.strip("/")] = Entry("folder", 0o755, uid=account.uid, gid=gid)
        if account.skeleton:
            tree |= {path: replace(entry, uid=account.uid, gid=gid) for path, entry in _skeleton(account, below)}
    return tree


def _skeleton(account: Account, below: Tree) -> Iterator[tuple[str, Entry]]:
    home, settings = account.home.strip("/"), below.get("etc/login.defs")
    mode = re.search(rb"(?m)^HOME_MODE\s+([0-7]+)", settings.read() if settings else b"")
    yield home, Entry("folder", int(mode[1], 8) if mode else 0o755)
    yield from ((home + path.removeprefix("etc/skel"), below[path]) for path in below if path.startswith("etc/skel/"))


def _lines(name: Text, account: Account, gid: int, tree: Tree) -> Iterator[tuple[str, str]]:
    users, groups = (
        {row[0]: row[2] for line in tree[path].read().decode().splitlines() if len(row := line.split(":")) > 2}
        for path in ("etc/passwd", "etc/group")
    )
    if name in users or str(account.uid) in users.values():
        cause = f"the image already has a user named {name} or with the uid {account.uid}"
        raise InputError(cause, hint="choose another name or uid", origin=name.origin)
    yield "etc/passwd", f"{name}:x:{account.uid}:{gid}::{account.home}:{account.shell or '/bin/bash'}"
    # `*` means no password, but sshd doesn't treat the account as locked.
    yield "etc/shadow", f"{name}:*:{EPOCH // 86400}:0:99999:7:::"
    if str(gid) not in groups.values():
        yield "etc/group", f"{account.group or name}:x:{gid}:"
        yield "etc/gshadow", f"{account.group or name}:*::"
