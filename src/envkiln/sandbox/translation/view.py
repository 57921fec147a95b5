"""Maps a path in the sandbox to a file on the host, through symlinks, mounts and the overlay."""

import errno
import os
import stat
from typing import NamedTuple

from envkiln.sandbox.kernel.notifications import failure
from envkiln.sandbox.kernel.processes import descends, process_field
from envkiln.sandbox.translation.overlay import Overlay

_MOST_LINKS = 40
_DELETED = b" (deleted)"
_PROC = b"/proc"
_LINKS_TO_FILES = (b"cwd", b"exe", b"root")
_FOLDERS_OF_LINKS = (b"/fd", b"/map_files", b"/ns")


class Bind(NamedTuple):
    target: bytes
    is_writable: bool


NAMELESS, OUTDATED = Bind(b"nameless", True), Bind(b"outdated", False)
"""Placeholder mounts for an open file that no longer has a path. `OUTDATED` is for files from the image."""


class FilePlace(NamedTuple):
    path: bytes
    """The path in the sandbox, with symlinks resolved. The root is b""."""
    host: bytes
    mount: Bind | None
    """The mount that contains the file, or None if the file is in the overlay."""

    @property
    def is_nameless(self) -> bool:
        """Whether the file is open but has no path. `host` is then a link in /proc/self/fd, and must be followed."""
        return self.mount is NAMELESS or self.mount is OUTDATED

    def status(self) -> os.stat_result:
        return os.stat(self.host, follow_symlinks=self.is_nameless)

    def status_if_any(self) -> os.stat_result | None:
        try:
            return self.status()
        except FileNotFoundError:
            return None


class RootView:
    def __init__(self, overlay: Overlay, keeper: int, first_process: int) -> None:
        self.overlay = overlay
        self._keeper, self._first_process = keeper, first_process
        self._mounts: dict[bytes, FilePlace] = {}
        self._paths = {overlay.lower: b"", overlay.upper: b""}
        """A map from the host path of a folder or file to its path in the sandbox."""
        self._terminals: dict[bytes, int] = {}
        """The pseudo-terminals that the sandbox created.

        They are kept open to detect when one closes, since a process outside the sandbox may then get its number.
        """
        self._folders: dict[bytes, FilePlace] = {}
        self._pid = self._links_followed = 0
        self._depends_on_caller = False
        self._held: list[int] = []
        self.visited: list[FilePlace] = []
        """The files whose paths were resolved for the current system call."""

    def begin(self, pid: int) -> None:
        """Reset the state for a new system call from thread `pid`."""
        self._pid, self.visited = pid, []
        while self._held:
            os.close(self._held.pop())

    def mount(self, source: bytes, target: bytes, *, is_writable: bool) -> None:
        self._mounts[target] = FilePlace(target, source, Bind(target, is_writable))
        self.alias(source, target)
        self.forget_folders()

    def add_terminal(self, number: int) -> None:
        if (old := self._terminals.get(path := b"/dev/pts/%d" % number)) is not None:
            os.close(old)
        self._terminals[path] = os.open(path, os.O_PATH)
        self.mount(path, path, is_writable=True)

    def alias(self, host: bytes, path: bytes) -> None:
        self._paths[host] = path

    def is_mounted_on(self, place: FilePlace) -> bool:
        return not place.path or place.path in self._mounts

    def is_inside(self, pid: int) -> bool:
        return descends(pid, self._keeper)

    def forget_folders(self) -> None:
        self._folders.clear()

    def resolve(self, path: bytes, *, follows: bool = True) -> FilePlace:
        """Resolve an absolute path in the sandbox. Its last component needn't exist."""
        self._links_followed, self._depends_on_caller = 0, False
        self.visited.append(place := self._resolve(path, follows))
        return place

    def folder_of(self, place: FilePlace) -> FilePlace:
        return self.resolve(place.path.rpartition(b"/")[0])

    def path_of(self, host: bytes) -> bytes | None:
        """Return the sandbox path of the file at the host path `host`, or None if the sandbox can't see that file."""
        if host.endswith(_DELETED) and not os.path.lexists(host):
            return None
        above = host
        while above:
            if (path := self._paths.get(above)) is not None:
                return path + host[len(above) :]
            above = above.rpartition(b"/")[0]
        return None

    def open_file(self, file: int) -> FilePlace:
        """Return the sandbox path, host path and mount of the supervisor's open descriptor `file`."""
        host = os.readlink(link := b"/proc/self/fd/%d" % file)
        if (path := self.path_of(host)) is None:
            return FilePlace(host, link, NAMELESS)
        try:
            self.visited.append(place := self._resolve(path, follows=False))
            place.status()
        except (FileNotFoundError, NotADirectoryError):
            return FilePlace(path, link, OUTDATED)
        return FilePlace(path, link, OUTDATED) if self.is_outdated(host, path) else place

    def is_outdated(self, host: bytes, path: bytes) -> bool:
        """Return whether an open file of the image has been removed or replaced since it was opened."""
        overlay = self.overlay
        return host.startswith(overlay.lower + b"/") and path not in overlay.copies and overlay.is_copied(path)

    def writable(self, place: FilePlace, *, with_content: bool = True) -> bytes:
        """Return the host path through which an existing file or folder can be modified, copying it up if needed."""
        if place.mount:
            if not (place.mount.is_writable or self._is_of_a_process(place.path)):
                raise failure(errno.EROFS)
            return place.host
        folders = len(self.overlay.merged)
        try:
            return self.overlay.copy_up(place.path, with_content=with_content)
        finally:
            if len(self.overlay.merged) != folders:
                self.forget_folders()

    def writable_entry(self, place: FilePlace) -> bytes:
        """Return the host path at which an entry can be created, removed or replaced, copying up its
        folder if needed.
        """
        if place.is_nameless or self.is_mounted_on(place):
            raise failure(errno.EBUSY)
        return self.writable(self.folder_of(place)) + b"/" + place.path.rpartition(b"/")[2]

    def link_target(self, place: FilePlace) -> bytes:
        if place.path in (b"/proc/self", b"/proc/thread-self"):
            process = process_field(self._pid, b"Tgid")
            return process if place.path == b"/proc/self" else b"%s/task/%d" % (process, self._pid)
        target = os.readlink(place.host)
        if self._leads_to_an_open_file(place) and (path := self.path_of(target)) is not None:
            return path or b"/"
        return target

    def _resolve(self, path: bytes, follows: bool) -> FilePlace:
        if not path:
            return FilePlace(b"", self.overlay.upper, None)
        above, _, name = path.rpartition(b"/")
        folder = self._folders.get(above) or self._folder(above)
        if name in (b"", b"."):
            return folder
        if name == b"..":
            return self._folder(folder.path.rpartition(b"/")[0])
        place = self._child(folder, name)
        return self._followed(place, folder) if follows else place

    def _folder(self, path: bytes) -> FilePlace:
        self.visited.append(place := self._resolve(path, follows=True))
        if place.is_nameless or not stat.S_ISDIR(os.lstat(place.host).st_mode):
            raise failure(errno.ENOTDIR)
        if not self._depends_on_caller:
            self._folders[path] = place
        return place

    def _child(self, folder: FilePlace, name: bytes) -> FilePlace:
        path = folder.path + b"/" + name
        if mounted := self._mounts.get(path):
            if path in self._terminals and not os.fstat(self._terminals[path]).st_nlink:
                raise failure(errno.ENOENT)
            return mounted
        if path in self.overlay.stand_ins:
            return FilePlace(path, self.overlay.lower + path, None)
        if folder.path == _PROC:
            self._depends_on_caller = True
            # Anyone can read command lines in /proc, and the job's may contain secrets. So hide outside processes.
            if name.isdigit():
                name = b"%d" % self._first_process if name == b"1" else name
                if not self.is_inside(int(name)):
                    raise failure(errno.ENOENT)
        return FilePlace(path, folder.host + b"/" + name, folder.mount)

    def _followed(self, place: FilePlace, folder: FilePlace) -> FilePlace:
        try:
            target = self.link_target(place)
        except OSError as error:
            if error.errno in (errno.EINVAL, errno.ENOENT):
                return place
            self.visited.append(place)
            raise
        self._links_followed += 1
        if self._links_followed > _MOST_LINKS:
            raise failure(errno.ELOOP)
        if self._leads_to_an_open_file(place) and not place.path.endswith(b"/root"):
            self._held.append(os.open(place.host, os.O_PATH))
            return self.open_file(self._held[-1])
        return self._resolve(target if target.startswith(b"/") else folder.path + b"/" + target, follows=True)

    def _leads_to_an_open_file(self, place: FilePlace) -> bool:
        folder, _, name = place.path.rpartition(b"/")
        return self._is_of_a_process(folder) and (name in _LINKS_TO_FILES or folder.endswith(_FOLDERS_OF_LINKS))

    @staticmethod
    def _is_of_a_process(path: bytes) -> bool:
        return path.startswith(b"/proc/") and path[6:7].isdigit()
