"""Reads folders on the host into trees, and writes trees to folders."""

import os
import stat
from collections.abc import Callable
from pathlib import Path

from envkiln.base.archives.entry import EPOCH, OPAQUE, WHITEOUT, Entry, Span, Tree, file, link
from envkiln.base.archives.trees import with_parents
from envkiln.base.owner_marks import mark_owner


def read_folder(top: Path, *, skip: Callable[[str], bool] = lambda _: False) -> Tree:
    """Read a user's folder into a tree. Only the executable bit of each mode is kept, so the umask has no effect."""
    tree: Tree = {}
    pending = [""]
    for folder in pending:
        for child in os.scandir(top / folder):
            if skip(path := folder + child.name):
                continue
            if child.is_symlink():
                tree[path] = link(os.readlink(child))
            elif child.is_dir():
                tree[path] = Entry("folder", 0o755)
                pending.append(f"{path}/")
            elif child.is_file():
                tree[path] = read_file(Path(child))
    return tree


def read_file(path: Path) -> Entry:
    status = path.stat()
    return file(Span(path, status.st_size), executable=status.st_mode & stat.S_IXUSR)


def read_changes(top: Path) -> Tree:
    """Read an overlay's upper folder into a tree owned by root, converting its deletion marks to OCI whiteouts."""
    tree: Tree = {}
    inodes: dict[int, Span] = {}
    pending = [""]
    for folder in pending:
        for child in os.scandir(top / folder):
            path, status = folder + child.name, child.stat(follow_symlinks=False)
            mode = stat.S_IMODE(status.st_mode)
            if child.is_symlink():
                tree[path] = link(os.readlink(child))
            elif child.is_dir():
                os.chmod(child, mode | 0o700)
                tree[path] = Entry("folder", mode)
                pending.append(f"{path}/")
                if "user.overlay.opaque" in os.listxattr(child):
                    tree[f"{path}/{OPAQUE}"] = file(b"")
            elif child.is_file():
                span = inodes.setdefault(status.st_ino, Span(Path(child), status.st_size))
                tree[path] = Entry("file", mode, span)
            elif stat.S_ISCHR(status.st_mode):
                tree[folder + WHITEOUT + child.name] = file(b"")
    for span in inodes.values():
        if not os.access(span.file, os.R_OK):
            os.chmod(span.file, 0o400)
    return tree


def write_file(path: Path | str, entry: Entry, *, marked: bool = False) -> None:
    with open(path, "xb") as stream:
        stream.writelines(entry.chunks())
    if marked:
        mark_owner(path, (entry.uid, entry.gid))
    os.chmod(path, entry.mode)
    os.utime(path, (EPOCH, EPOCH))


def write_folder(
    top: Path, tree: Tree, place: Callable[[str, Entry], None] = write_file, *, marked: bool = False
) -> None:
    """Create the folder `top` and write a tree into it. No entry is written through a link, so none can escape `top`.

    If `marked` is true, each folder's owner is recorded in an extended attribute.
    """
    entries = sorted(with_parents(tree).items())
    top.mkdir()
    top.chmod(0o755)
    if marked:
        mark_owner(top, (0, 0))
    for path, entry in entries:
        if entry.kind == "folder":
            os.mkdir(f"{top}/{path}", 0o700)
            if marked:
                mark_owner(f"{top}/{path}", (entry.uid, entry.gid))
        elif entry.kind == "link":
            os.symlink(entry.target, f"{top}/{path}")
        else:
            place(f"{top}/{path}", entry)
    for path, entry in reversed(entries):
        if entry.kind == "folder":
            os.chmod(f"{top}/{path}", entry.mode)
        if entry.kind != "file":
            os.utime(f"{top}/{path}", (EPOCH, EPOCH), follow_symlinks=False)
