"""Handles the system calls that change a file or a folder.

Like the kernel's overlay, each handler first checks that the call can succeed, and only then copies up what it changes.
A copy left behind by a failed call would end up in the layer.
"""

import ctypes
import errno
import os
import stat
import struct

from envkiln.sandbox.kernel.notifications import LIBC, checked, failure
from envkiln.sandbox.owners.answers import UNCHANGED, Answers
from envkiln.sandbox.owners.caller import AT_EMPTY_PATH, AT_FDCWD, AT_SYMLINK_NOFOLLOW
from envkiln.sandbox.translation.guest import Guest
from envkiln.sandbox.translation.settings import Supervision
from envkiln.sandbox.translation.view import NAMELESS, FilePlace, RootView

_AT_REMOVEDIR, _AT_SYMLINK_FOLLOW = 0x200, 0x400
_NO_REPLACING = 1
_TIME_OMITTED = (1 << 30) - 2
_LARGEST_ATTRIBUTE = 65536


class WritingCalls:
    def __init__(self, settings: Supervision, view: RootView, owners: Answers) -> None:
        self._settings, self._view, self._overlay, self._owners = settings, view, view.overlay, owners

    def make_folder(self, guest: Guest) -> int:
        self.add_folder(guest.entry(is_a_folder=True), guest.masked(guest.value()))
        return 0

    def add_folder(self, place: FilePlace, mode: int) -> None:
        os.mkdir(self.new(place), mode)
        if not place.mount:
            self._overlay.note_new_folder(place.path, was_moved=False)

    def make_node(self, guest: Guest) -> int:
        if (kind := stat.S_IFMT(guest.value() & 0xFFFF)) in (stat.S_IFCHR, stat.S_IFBLK):
            raise failure(errno.EPERM)
        os.mknod(self.new(guest.entry()), kind | guest.masked(guest.value()))
        return 0

    def make_link(self, guest: Guest) -> int:
        os.symlink(guest.text(guest.value()), self.new(guest.entry()))
        return 0

    def make_hard_link(self, guest: Guest) -> int:
        flags, (first, second) = guest.value() if guest.call.value else 0, guest.call.operands
        name = guest.name(first._replace(flags=guest.call.value) if flags & AT_EMPTY_PATH else first)
        old, new = guest.place(name._replace(follows=bool(flags & _AT_SYMLINK_FOLLOW))), guest.entry(guest.name(second))
        status = old.status()
        if new.status_if_any():
            raise failure(errno.EEXIST)
        # Allow linking across mounts only for a file with no name at all. Any other might be an input from the job.
        if old.mount != new.mount and not (old.mount is NAMELESS and not status.st_nlink):
            raise failure(errno.EXDEV)
        if stat.S_ISDIR(status.st_mode):
            raise failure(errno.EPERM)
        follows = _AT_SYMLINK_FOLLOW * old.is_nameless
        return checked(LIBC.linkat(AT_FDCWD, self._view.writable(old), AT_FDCWD, self.new(new), follows))

    def remove(self, guest: Guest) -> int:
        if guest.call.value and guest.value() & _AT_REMOVEDIR:
            return self.remove_folder(guest)
        place, status = guest.existing_entry(guest.name())
        if stat.S_ISDIR(status.st_mode):
            raise failure(errno.EISDIR)
        os.unlink(self._view.writable_entry(place))
        self._forget(place, status)
        return 0

    def remove_folder(self, guest: Guest) -> int:
        place, status = guest.existing_entry(guest.name())
        if not stat.S_ISDIR(status.st_mode):
            raise failure(errno.ENOTDIR)
        self._require_empty(place)
        os.rmdir(self._view.writable_entry(place))
        self._forget(place, status)
        return 0

    def rename(self, guest: Guest) -> int:
        first, second = map(guest.name, guest.call.operands)
        old, status = guest.existing_entry(first)
        new = guest.entry(second, is_a_folder=(is_a_folder := stat.S_ISDIR(status.st_mode)))
        flags = guest.value() & UNCHANGED if guest.call.value else 0
        if flags & ~_NO_REPLACING:
            raise failure(errno.EINVAL)
        if self._view.folder_of(old).mount != self._view.folder_of(new).mount:
            raise failure(errno.EXDEV)
        if (replaced := new.status_if_any()) and flags:
            raise failure(errno.EEXIST)
        if old.path == new.path or (
            replaced and os.path.samestat(status, replaced) and not self._is_only_in_the_image(old)
        ):
            return 0
        if new.path.startswith(old.path + b"/"):
            raise failure(errno.EINVAL)
        if replaced and is_a_folder != stat.S_ISDIR(replaced.st_mode):
            raise failure(errno.ENOTDIR if is_a_folder else errno.EISDIR)
        if is_a_folder and (self._is_only_in_the_image(old) or (not old.mount and old.path in self._overlay.merged)):
            # The kernel's overlay also refuses to rename the image's folders, and `mv` then falls back to copying.
            raise failure(errno.EXDEV)
        if is_a_folder and replaced:
            self._require_empty(new)
        self._view.writable(old)
        os.rename(self._view.writable_entry(old), self._view.writable_entry(new))
        self._overlay.copies.discard(old.path)
        if replaced:
            self._forget(new, replaced)
        if is_a_folder and not new.mount:
            self._overlay.note_new_folder(new.path, was_moved=True)
        if not stat.S_ISREG(status.st_mode):
            self._view.forget_folders()
        return 0

    def truncate(self, guest: Guest) -> int:
        if not stat.S_ISREG(mode := (place := guest.place()).status().st_mode):
            raise failure(errno.EISDIR if stat.S_ISDIR(mode) else errno.EINVAL)
        os.truncate(self._view.writable(place), guest.value())
        return 0

    def chmod(self, guest: Guest) -> int:
        if stat.S_ISLNK((place := guest.place()).status().st_mode):
            raise failure(errno.EOPNOTSUPP)
        status = os.stat(path := self._view.writable(place))
        os.chmod(path, guest.value() & 0o7777)
        guest.given_a_mode = status
        return 0

    def chown(self, guest: Guest) -> int:
        (place := guest.place()).status()
        if not self._settings.uid:
            self._view.writable(place)
        if self._settings.shows_owners and (refusal := self._owners.chown(guest)) is not None:
            return -refusal
        uid, gid = (guest.value(position) & UNCHANGED for position in (0, 1))
        if uid not in (UNCHANGED, self._settings.uid) or gid not in (UNCHANGED, self._settings.gids[0]):
            raise failure(errno.EINVAL)
        os.chown(self._view.writable(place), -1, -1, follow_symlinks=place.is_nameless)
        return 0

    def set_times(self, guest: Guest) -> int:
        return self._set_times(guest, self._numbers(guest, 4))

    def set_microseconds(self, guest: Guest) -> int:
        given = self._numbers(guest, 4)
        return self._set_times(guest, given and (given[0], given[1] * 1000, given[2], given[3] * 1000))

    def set_seconds(self, guest: Guest) -> int:
        given = self._numbers(guest, 2)
        return self._set_times(guest, given and (given[0], 0, given[1], 0))

    def set_attribute(self, guest: Guest) -> int:
        (place := guest.place()).status()
        name, size, host = guest.text(guest.value()), guest.value(2), self._view.writable(place)
        # An install script that can't set a capability makes the program setuid instead, so pretend to succeed. Layers
        # never store capabilities.
        if name == b"security.capability" and not self._settings.uid:
            return 0
        value = guest.read(guest.value(1), min(size, _LARGEST_ATTRIBUTE + 1)) if size else b""
        os.setxattr(host, name, value, guest.value(3) & 3, follow_symlinks=place.is_nameless)
        return 0

    def remove_attribute(self, guest: Guest) -> int:
        place, name = guest.place(), guest.text(guest.value())
        if self._is_only_in_the_image(place):
            os.getxattr(place.host, name, follow_symlinks=False)
        os.removexattr(self._view.writable(place), name, follow_symlinks=place.is_nameless)
        return 0

    def new(self, place: FilePlace) -> bytes:
        """Return the host path at which to create a file or folder of the sandbox. Fail with EEXIST if it exists."""
        if place.status_if_any():
            raise failure(errno.EEXIST)
        return self._view.writable_entry(place)

    def _set_times(self, guest: Guest, times: tuple[int, ...]) -> int:
        if times and times[1] == times[3] == _TIME_OMITTED:
            return 0
        (place := guest.place()).status()
        flags, given = 0 if place.is_nameless else AT_SYMLINK_NOFOLLOW, (ctypes.c_long * 4)(*times) if times else None
        return checked(LIBC.utimensat(AT_FDCWD, self._view.writable(place), given, flags))

    @staticmethod
    def _numbers(guest: Guest, count: int) -> tuple[int, ...]:
        return (
            struct.unpack(f"{count}q", guest.read(guest.value(), 8 * count).ljust(8 * count)) if guest.value() else ()
        )

    def _is_only_in_the_image(self, place: FilePlace) -> bool:
        return not place.mount and not self._overlay.is_copied(place.path)

    def _require_empty(self, place: FilePlace) -> None:
        """Fail with ENOTEMPTY if `place` is a non-empty folder of the image.

        The kernel can't check this, since it sees only an empty placeholder in the overlay's upper folder.
        """
        if self._is_only_in_the_image(place) and os.listdir(place.host):
            raise failure(errno.ENOTEMPTY)

    def _forget(self, place: FilePlace, status: os.stat_result) -> None:
        if not place.mount:
            self._overlay.forget(place.path, status.st_ino)
        if not stat.S_ISREG(status.st_mode):
            self._view.forget_folders()
