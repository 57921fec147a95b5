"""Answers a sandbox's system calls from each file's emulated owner, which an extended attribute stores.

A file without that attribute belongs to the sandbox's user, so the kernel decides.
"""

import errno
import os
import stat
import struct
from typing import NamedTuple

from envkiln.base.owner_marks import Owner, mark_owner, marked_owner
from envkiln.sandbox.kernel.notifications import LIBC, checked
from envkiln.sandbox.owners.caller import AT_EMPTY_PATH, Caller, Name
from envkiln.sandbox.owners.descriptions import STAT, STATX, Structure

Answer = int | None
"""An errno, 0 if the supervisor has completed the call, or None to let the kernel run the call."""
_COPIES_LOSE_MARKS = [int(part) for part in os.uname().release.replace("-", ".").split(".")[:2]] < [6, 6]
UNCHANGED = 0xFFFFFFFF
_FLAGS_IN_ACTION, _SA_RESTART = 8, 0x10000000
_ACCESS = {os.O_RDONLY: os.R_OK, os.O_WRONLY: os.W_OK}


class Supervised(NamedTuple):
    root: str
    """The host folder with the image's files, not including anything that the sandbox wrote."""
    uid: int
    gids: tuple[int, ...]
    """The user's groups, with the primary group first."""
    date: int
    """The modification time that every file in the image has."""
    links: str
    """In a build, the file that records the owners of symlinks, which can't have extended attributes. Else empty."""


class Answers:
    def __init__(self, sandbox: Supervised) -> None:
        self._sandbox = sandbox
        self._links: dict[bytes, Owner] = {}
        self._searchable: dict[bytes, bool] = {b"": True, b"/": True}

    def stat(self, caller: Caller) -> Answer:
        return self._describe(caller, STAT)

    def statx(self, caller: Caller) -> Answer:
        return self._describe(caller, STATX)

    def restart(self, caller: Caller) -> Answer:
        """Add SA_RESTART when the caller installs a SIGCHLD handler, so that interrupted system calls resume.

        A signal interrupts a call that is waiting for the supervisor. A shell doesn't expect `stat` to be interrupted,
        and would conclude that the file is missing. The calls that programs use to wait for SIGCHLD are never
        restarted, so they are unaffected.
        """
        (flags,) = struct.unpack("Q", caller.read(address := caller.arguments[1] + _FLAGS_IN_ACTION, 8).ljust(8))
        caller.write(address, struct.pack("Q", flags | _SA_RESTART))
        return None

    def chown(self, caller: Caller) -> Answer:
        if (file := self.reach(caller, caller.name())) is None:
            return None
        if self._sandbox.uid:
            return self._deny_unless_owner(caller, file)
        if not (self._sandbox.links or caller.is_in_the_image(file)):
            # A mounted file must keep its owner on the host. Report success anyway, so that `cp -a` doesn't fail.
            return 0
        old, mode = self.owner(caller, file) or (0, 0), os.fstat(file).st_mode
        given = (caller.arguments[caller.call.value + place] & UNCHANGED for place in (0, 1))
        uid, gid = (was if now == UNCHANGED else now for was, now in zip(old, given, strict=True))
        try:
            # Let the kernel apply chown's side effects: it copies the file into the layer and clears the setuid bit.
            checked(LIBC.fchownat(file, b"", -1, -1, AT_EMPTY_PATH))
            if stat.S_ISLNK(mode):
                self._note_link(caller.path_of(file), (uid, gid))
            elif (stat.S_ISREG(mode) or stat.S_ISDIR(mode)) and (uid, gid) != old and not _mark(file, (uid, gid)):
                return errno.ENOTSUP
        except OSError as error:
            return error.errno
        return 0

    def open(self, caller: Caller, flags: int | None = None) -> Answer:
        flags, name = caller.arguments[caller.call.value] if flags is None else flags, caller.name()
        if (file := self.reach(caller, name)) is None:
            return self._check_access(caller, caller.folder_of(name), os.W_OK) if flags & os.O_CREAT else None
        if flags & os.O_PATH or (flags & os.O_CREAT and flags & os.O_EXCL):
            return None
        wanted = _ACCESS.get(flags & os.O_ACCMODE, os.R_OK | os.W_OK) | (os.W_OK if flags & os.O_TRUNC else 0)
        return self._check_access(caller, file, wanted)

    def write(self, caller: Caller) -> Answer:
        return self.open(caller, os.O_WRONLY | os.O_CREAT)

    def access(self, caller: Caller) -> Answer:
        return self._check_access(caller, self.reach(caller, caller.name()), caller.arguments[caller.call.value] & 0o7)

    def enter(self, caller: Caller) -> Answer:
        return self._check_access(caller, self.reach(caller, caller.name()), os.X_OK) if self._sandbox.uid else None

    def create(self, caller: Caller) -> Answer:
        name = caller.name()
        return self._check_access(caller, caller.folder_of(name), os.W_OK) if self.reach(caller, name) is None else None

    def remove(self, caller: Caller) -> Answer:
        name = caller.name()
        return None if self.reach(caller, name) is None else self._check_removal(caller, name)

    def rename(self, caller: Caller) -> Answer:
        old, new = map(caller.name, caller.call.operands)
        if self.reach(caller, old) is None:
            return None
        return self._check_removal(caller, old) or self._check_removal(caller, new)

    def chmod(self, caller: Caller) -> Answer:
        return self._deny_unless_owner(caller, self.reach(caller, caller.name()))

    def touch(self, caller: Caller) -> Answer:
        file, sets_a_date = self.reach(caller, caller.name()), bool(caller.arguments[2])
        refusal = self._deny_unless_owner(caller, file)
        return refusal if sets_a_date or not refusal else self._check_access(caller, file, os.W_OK)

    def _describe(self, caller: Caller, layout: Structure) -> Answer:
        file = self.reach(caller, caller.name())
        owner = None if file is None else self.owner(caller, file)
        if file is None or owner is None or owner == (self._sandbox.uid, self._sandbox.gids[0]):
            return None
        struct.pack_into("II", description := layout.of(file, caller), layout.owner, *owner)
        caller.write(caller.arguments[caller.call.value], description.raw)
        return 0

    def owner(self, caller: Caller, file: int) -> Owner | None:
        if owner := marked_owner(f"/proc/self/fd/{file}"):
            return owner
        status, is_a_build = os.fstat(file), bool(self._sandbox.links)
        if stat.S_ISLNK(status.st_mode):
            if (path := caller.path_of(file)) in self._links or is_a_build or status.st_mtime != self._sandbox.date:
                return self._links.get(path)
            folder = caller.find_from_the_root(os.path.dirname(path))
            return None if folder is None else self.owner(caller, folder)
        # The overlay's root folder has no mark, and before Linux 6.6 neither has a folder that the overlay copied to
        # tmpfs. Read those marks from the image instead.
        if stat.S_ISDIR(status.st_mode) and not is_a_build and caller.is_in_the_image(file):
            path = caller.path_of(file)
            return marked_owner(self._sandbox.root + os.fsdecode(path)) if path == b"/" or _COPIES_LOSE_MARKS else None
        return None

    def reach(self, caller: Caller, name: Name) -> int | None:
        """Return a descriptor for the file that a sandboxed system call names, or None if it can't be found.

        Raise `Denied` if the sandbox's user may not search one of its parent folders.
        """
        file = caller.find(name)
        if self._sandbox.uid and name.path:
            # A process may be in a folder that it couldn't reach from the root, so skip the folders above `start`.
            start = b"" if name.path.startswith(b"/") else caller.path_of(name.start).rstrip(b"/")
            typed = os.path.normpath(start + b"/" + name.path.lstrip(b"/"))
            for path in {typed, typed if file is None else caller.path_of(file)}:
                while (path := os.path.dirname(path)) not in (b"", b"/") and not start.startswith(path + b"/"):
                    if not self._is_searchable(caller, path):
                        raise Denied
        return file

    def _is_searchable(self, caller: Caller, folder: bytes) -> bool:
        """Return whether the sandbox's user may search `folder`.

        The result is cached: the user can't change another user's folder, and the kernel checks the user's own.
        """
        if folder not in self._searchable:
            found = caller.find_from_the_root(folder)
            is_a_folder = found is not None and stat.S_ISDIR(os.fstat(found).st_mode)
            self._searchable[folder] = not (is_a_folder and self._check_access(caller, found, os.X_OK))
        return self._searchable[folder]

    def _check_access(self, caller: Caller, file: int | None, wanted: int) -> Answer:
        if file is None or not (owner := self.owner(caller, file)) or owner[0] == self._sandbox.uid:
            return None
        granted = os.fstat(file).st_mode >> (3 if owner[1] in self._sandbox.gids else 0)
        return errno.EACCES if wanted & ~granted else None

    def _deny_unless_owner(self, caller: Caller, file: int | None) -> Answer:
        owner = None if file is None else self.owner(caller, file)
        return errno.EPERM if owner and owner[0] != self._sandbox.uid else None

    def _check_removal(self, caller: Caller, name: Name) -> Answer:
        if (folder := caller.folder_of(name)) is None:
            return None
        is_guarded = os.fstat(folder).st_mode & stat.S_ISVTX and self._deny_unless_owner(caller, folder)
        in_a_sticky_folder = self._deny_unless_owner(caller, self.reach(caller, name)) if is_guarded else None
        return self._check_access(caller, folder, os.W_OK) or in_a_sticky_folder

    def _note_link(self, path: bytes, owner: Owner) -> None:
        self._links[path] = owner
        if self._sandbox.links:
            with open(self._sandbox.links, "ab") as listing:
                listing.write(b"%d:%d:%s\0" % (*owner, path))


class Denied(Exception):
    pass


def _mark(file: int, owner: Owner) -> bool:
    path, mode = f"/proc/self/fd/{file}", stat.S_IMODE(os.fstat(file).st_mode)
    if mode & stat.S_IWUSR:
        return mark_owner(path, owner)
    os.chmod(path, mode | stat.S_IWUSR)
    try:
        return mark_owner(path, owner)
    finally:
        os.chmod(path, mode)
