"""Handles the system calls that open a file or read its metadata."""

import ctypes
import errno
import fcntl
import os
import stat
import struct

from envkiln.sandbox.kernel.notifications import LIBC, checked, failure
from envkiln.sandbox.kernel.processes import status_fields
from envkiln.sandbox.owners.answers import Answers, Denied
from envkiln.sandbox.owners.caller import Name
from envkiln.sandbox.owners.descriptions import STAT, STATX, Structure
from envkiln.sandbox.translation.guest import ANSWERED, Guest
from envkiln.sandbox.translation.pipes import open_pipe_later
from envkiln.sandbox.translation.settings import Supervision
from envkiln.sandbox.translation.view import FilePlace, RootView

_NOBODY = 65534
_STATFS_SIZE, _TERMINALS_NUMBER = 120, 0x80045430
_ONLY_THE_FLAGS = 0x7FFFFFFF
_ANY_EXECUTE_BIT = 0o111


class ReadingCalls:
    def __init__(self, settings: Supervision, view: RootView, owners: Answers) -> None:
        self._settings, self._view, self._owners = settings, view, owners
        self._host_owner = os.getuid()
        self._stand_ins: set[int] = set()

    def open(self, guest: Guest) -> int:
        return self._open(guest, guest.value() & _ONLY_THE_FLAGS, guest.value(1))

    def create(self, guest: Guest) -> int:
        return self._open(guest, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, guest.value())

    def stat(self, guest: Guest) -> int:
        return self._describe(guest, STAT)

    def statx(self, guest: Guest) -> int:
        return self._describe(guest, STATX)

    def access(self, guest: Guest) -> int:
        place, wanted = guest.place(), guest.value() & 0o7
        mode = place.status().st_mode
        is_stored = stat.S_ISREG(mode) or stat.S_ISDIR(mode)
        if wanted & os.W_OK and is_stored and place.mount and not place.mount.is_writable:
            raise failure(errno.EROFS)
        if self._settings.uid:
            is_allowed = stat.S_ISLNK(mode) or os.access(place.host, wanted)
        else:
            is_allowed = bool(not wanted & os.X_OK or stat.S_ISDIR(mode) or mode & _ANY_EXECUTE_BIT)
        return 0 if is_allowed else -errno.EACCES

    def read_link(self, guest: Guest) -> int:
        # With an empty path, readlinkat refers to the descriptor itself, even without AT_EMPTY_PATH.
        operand = guest.call.operands[0]
        is_open = operand.folder is not None and not guest.text(guest.arguments[1])
        place = guest.place(guest.name(operand._replace(path=None) if is_open else operand))
        if place.is_nameless:
            raise failure(errno.ENOENT)
        guest.write(guest.value(), target := self._view.link_target(place)[: guest.value(1) & _ONLY_THE_FLAGS])
        return len(target)

    def describe_file_system(self, guest: Guest) -> int:
        checked(LIBC.fstatfs(guest.hold(guest.place()), buffer := ctypes.create_string_buffer(_STATFS_SIZE)))
        guest.write(guest.value(), buffer.raw)
        return 0

    def working_folder(self, guest: Guest) -> int:
        if (path := self._view.path_of(os.readlink(b"/proc/%d/cwd" % guest.pid))) is None:
            raise failure(errno.ENOENT)
        if len(text := (path or b"/") + b"\0") > guest.value(1):
            raise failure(errno.ERANGE)
        guest.write(guest.value(), text)
        return len(text)

    def get_attribute(self, guest: Guest) -> int:
        place = guest.place()
        value = os.getxattr(place.host, guest.text(guest.value()), follow_symlinks=place.is_nameless)
        if room := guest.value(2):
            if len(value) > room:
                raise failure(errno.ERANGE)
            guest.write(guest.value(1), value)
        return len(value)

    def _describe(self, guest: Guest, layout: Structure) -> int:
        file = guest.hold(guest.place(name)) if (name := guest.name()).path else name.start
        if name.path and self._settings.uid and self._settings.shows_owners and self._owners.reach(guest, name) is None:
            raise Denied
        (inode,) = struct.unpack_from("Q", description := layout.of(file, guest), layout.inode)
        # Most calls stat an open descriptor, and few descriptors stand in for another file. To save time, resolve only
        # those.
        if not name.path and (inode in self._view.overlay.copied_inodes or inode in self._stand_ins):
            description = layout.of(file := guest.hold(guest.place(name)), guest)
        if not (owner := self._settings.shows_owners and self._owners.owner(guest, file)):
            is_ours = struct.unpack_from("I", description, layout.owner)[0] == self._host_owner
            owner = (self._settings.uid, self._settings.gids[0]) if is_ours else (_NOBODY, _NOBODY)
        struct.pack_into("II", description, layout.owner, *owner)
        if first := self._view.overlay.first_inodes.get(struct.unpack_from("Q", description, layout.inode)[0]):
            struct.pack_into("Q", description, layout.inode, first)
        guest.write(guest.value(), description.raw)
        return 0

    def _open(self, guest: Guest, flags: int, mode: int) -> int:
        start, path, _ = guest.name()
        flags &= os.O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW | os.O_CLOEXEC if flags & os.O_PATH else -1
        if flags & os.O_CREAT and path.endswith(b"/"):
            raise failure(errno.EISDIR)
        must_be_new = flags & os.O_CREAT and flags & os.O_EXCL
        place = guest.place(Name(start, path, follows=not (flags & os.O_NOFOLLOW or must_be_new)))
        plain = flags | os.O_NOCTTY | (0 if place.is_nameless else os.O_NOFOLLOW)
        if flags & os.O_TMPFILE == os.O_TMPFILE:
            place.status()
            file = os.open(self._view.writable(place), plain, guest.masked(mode))
        elif not (status := place.status_if_any() if flags & os.O_CREAT else place.status()):
            file = os.open(self._view.writable_entry(place), plain, guest.masked(mode))
        elif must_be_new:
            raise failure(errno.EEXIST)
        elif flags & os.O_PATH:
            file = self._open_for_o_path(place, status.st_mode, plain)
        elif stat.S_ISFIFO(status.st_mode) and not flags & os.O_NONBLOCK:
            open_pipe_later(guest.queue, guest.waiting, guest.hold(place), flags)
            return ANSWERED
        elif stat.S_ISREG(status.st_mode) and flags & (os.O_ACCMODE | os.O_TRUNC):
            file = os.open(self._view.writable(place, with_content=not flags & os.O_TRUNC), plain)
        else:
            file = self._opened_for_reading(
                self._callers_terminal(guest) if place.path == b"/dev/tty" else place, plain
            )
        guest.queue.answer_with(guest.waiting, guest.keep(file), closes_on_exec=bool(flags & os.O_CLOEXEC))
        return ANSWERED

    def _callers_terminal(self, guest: Guest) -> FilePlace:
        """Return the sandboxed process's controlling terminal. Opening /dev/tty here would give the supervisor's."""
        theirs, ours = (status_fields(pid)[4:5] for pid in (guest.pid, os.getpid()))
        if theirs == ours:
            return self._view.resolve(b"/dev/tty")
        if theirs in ([], [b"0"]):
            raise failure(errno.ENXIO)
        return self._view.resolve(b"/dev/pts/%d" % os.minor(int(theirs[0])))

    def _opened_for_reading(self, place: FilePlace, flags: int) -> int:
        file = os.open(place.host, flags)
        if place.path == b"/dev/ptmx":
            # Expose only the terminals that the sandbox creates, and none of the surrounding job's.
            self._view.add_terminal(struct.unpack("I", fcntl.ioctl(file, _TERMINALS_NUMBER, bytes(4)))[0])
        elif place.path.startswith(b"/proc/") and place.path.endswith((b"/maps", b"/smaps")):
            return self._translated_maps(file)
        return file

    def _translated_maps(self, maps: int) -> int:
        """Return a copy of a /proc/PID/maps file with sandbox paths, since programs use it to find their libraries."""
        with open(maps, "rb") as stream:
            rows = [line.partition(b" /") for line in stream.read().split(b"\n")]
        lines = (
            b" ".join((start, self._view.path_of(b"/" + path) or b"/" + path)) if path else start
            for start, _, path in rows
        )
        os.pwrite(file := checked(LIBC.memfd_create(b"maps", 0)), b"\n".join(lines), 0)
        return file

    def _open_for_o_path(self, place: FilePlace, mode: int, flags: int) -> int:
        """Open a substitute for an O_PATH descriptor, which seccomp can't pass to another process."""
        if stat.S_ISDIR(mode) or stat.S_ISREG(mode) or flags & os.O_DIRECTORY:
            return os.open(place.host, flags & ~os.O_PATH)
        self._view.alias(stand_in := b"%s/named-%d" % (self._settings.private, len(self._stand_ins)), place.path)
        self._stand_ins.add(os.fstat(file := os.open(stand_in, os.O_RDONLY | os.O_CREAT, 0o400)).st_ino)
        return file
