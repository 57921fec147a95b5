"""Stores a command's changes separately from the image's files, following the rules of the kernel's overlayfs.

Paths here are sandbox paths with symlinks resolved, and the root is b"". When a folder is copied up, each of its
entries gets an empty placeholder (a stand-in). The copy alone then shows which names exist, and the kernel can list it.
"""

import os
import stat

from envkiln.base.owner_marks import mark_owner, marked_owner

_WHITEOUT, _OPAQUE = b".wh.", b".wh..wh..opq"


class Overlay:
    def __init__(self, lower: bytes, upper: bytes) -> None:
        self.lower, self.upper = lower, upper
        self.stand_ins: set[bytes] = set()
        self.copies: set[bytes] = set()
        """Paths that were copied up from the image, and have not been removed, replaced or moved since."""
        self.copied_inodes: set[int] = set()
        """The original inode numbers of everything that was ever copied up."""
        self.merged: dict[bytes, int] = {}
        """A map from each copied folder's path to the inode number of the copy."""
        self.first_inodes: dict[int, int] = {}
        """A map from a copied folder's inode to the original's, which `stat` reports because tree walkers recheck it.
        """
        self._opaque: set[int] = set()
        self._merge(b"")

    def is_copied(self, path: bytes) -> bool:
        """Return whether `path` is in the overlay's upper (writable) folder, or would be if it existed."""
        while path:
            if path in self.stand_ins:
                return False
            path = path.rpartition(b"/")[0]
        return True

    def copy_up(self, path: bytes, *, with_content: bool = True) -> bytes:
        if not self.is_copied(path):
            self.copy_up(path.rpartition(b"/")[0])
            source, copy = self.lower + path, self.upper + path
            status = os.lstat(source)
            if stat.S_ISDIR(status.st_mode):
                self._merge(path)
            elif stat.S_ISREG(status.st_mode) and with_content:
                copy_content(source, copy)
            if not stat.S_ISLNK(status.st_mode):
                if owner := marked_owner(os.fsdecode(source)):
                    mark_owner(os.fsdecode(copy), owner)
                os.chmod(copy, stat.S_IMODE(status.st_mode))
            os.utime(copy, ns=(status.st_atime_ns, status.st_mtime_ns), follow_symlinks=False)
            self.stand_ins.remove(path)
            self.copies.add(path)
            self.copied_inodes.add(status.st_ino)
        return self.upper + path

    def forget(self, path: bytes, inode: int) -> None:
        """Remove a deleted or replaced path from the overlay's lists of copies, placeholders and opaque folders."""
        self.stand_ins.discard(path)
        self.copies.discard(path)
        self._opaque.discard(inode)
        if copy := self.merged.pop(path, None):
            del self.first_inodes[copy]

    def note_new_folder(self, path: bytes, *, was_moved: bool) -> None:
        """Mark a new folder as opaque, so that it hides the image's files at that path.

        As in overlayfs, that happens if it replaces something or was moved into a folder that was copied from the
        image.
        """
        if path.rpartition(b"/")[0] in self.merged and (was_moved or os.path.lexists(self.lower + path)):
            self._opaque.add(os.lstat(self.upper + path).st_ino)

    def finish(self, folder: bytes = b"") -> None:
        """Reduce the overlay's upper folder to what the command really changed.

        This removes the placeholders for untouched files, and adds OCI whiteouts for deleted ones.
        """
        status = os.lstat(copy := self.upper + folder)
        os.chmod(copy, 0o700)
        entries = list(os.scandir(copy))
        marks = [_OPAQUE] if status.st_ino in self._opaque else []
        if folder in self.merged:
            deleted = set(os.listdir(self.lower + folder)).difference(entry.name for entry in entries)
            marks += (_WHITEOUT + name for name in deleted)
        for entry in entries:
            is_a_folder = entry.is_dir(follow_symlinks=False)
            if (path := folder + b"/" + entry.name) in self.stand_ins:
                (os.rmdir if is_a_folder else os.unlink)(entry.path)
            elif is_a_folder:
                self.finish(path)
        for name in marks:
            os.close(os.open(copy + b"/" + name, os.O_CREAT | os.O_EXCL, 0o644))
        os.chmod(copy, stat.S_IMODE(status.st_mode))

    def _merge(self, folder: bytes) -> None:
        """Add an empty placeholder to the overlay's upper `folder` for each entry that the image has there.

        Subfolders that exist in both are merged too.
        """
        there = set(os.listdir(copy := self.upper + folder))
        for entry in os.scandir(self.lower + folder):
            path = folder + b"/" + entry.name
            if entry.name in there:
                if entry.is_dir(follow_symlinks=False):
                    self._merge(path)
                continue
            if entry.is_symlink():
                os.symlink(os.readlink(entry.path), self.upper + path)
            elif entry.is_dir():
                os.mkdir(self.upper + path, 0o700)
            else:
                os.mknod(self.upper + path, stat.S_IFREG | 0o600)
            self.stand_ins.add(path)
        self.merged[folder] = inode = os.lstat(copy).st_ino
        self.first_inodes[inode] = os.lstat(self.lower + folder).st_ino


def copy_content(source: bytes, to: bytes) -> None:
    with open(source, "rb", buffering=0) as original, open(to, "wb", buffering=0) as copy:
        while os.sendfile(copy.fileno(), original.fileno(), None, 1 << 30):
            pass
