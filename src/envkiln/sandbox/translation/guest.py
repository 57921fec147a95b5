"""A sandboxed process that is blocked in a system call. Its paths resolve in the sandbox's root, not the host's."""

import errno
import os
import stat

from envkiln.sandbox.kernel.notifications import CallQueue, Notification, failure
from envkiln.sandbox.kernel.processes import process_field
from envkiln.sandbox.owners.caller import Caller, Name
from envkiln.sandbox.owners.calls import Call, Operand
from envkiln.sandbox.translation.view import FilePlace, RootView

ANSWERED = -(1 << 32)
"""The value that a system call's handler returns when it has already sent the result to the kernel itself."""
_THE_ROOT = -1


class Guest(Caller):
    def __init__(self, queue: CallQueue, waiting: Notification, call: Call, view: RootView) -> None:
        super().__init__(queue, waiting, call)
        self.view = view
        self.given_a_mode: os.stat_result | None = None
        """The file whose mode this call has set, if any."""
        self._names: dict[Operand, Name] = {}
        view.begin(self.pid)

    def name(self, operand: Operand | None = None) -> Name:
        """Return the path that the system call passes in the arguments `operand`, by default its first path.

        It is read from memory only once, since another thread could change it after a check.
        """
        if (operand := operand or self.call.operands[0]) not in self._names:
            self._names[operand] = super().name(operand)
        return self._names[operand]

    def value(self, further: int = 0) -> int:
        """Return the system call's mode, buffer or similar argument, or the argument `further` positions after it."""
        return self.arguments[self.call.value + further]

    def text(self, address: int) -> bytes:
        text, size = b"", 256
        while b"\0" not in text:
            text += self.read(address + len(text), size := size * 4) or b"\0"
        return text.partition(b"\0")[0]

    def masked(self, mode: int) -> int:
        return mode & 0o7777 & ~int(process_field(self.pid, b"Umask"), 8)

    def working_folder(self) -> int:
        return self._own("cwd")

    def place(self, name: Name | None = None) -> FilePlace:
        start, path, follows = name or self.name()
        if not path:
            return self.view.open_file(start)
        if not path.startswith(b"/"):
            folder = self.view.path_of(host := super().path_of(start))
            if folder is None or self.view.is_outdated(host, folder):
                raise failure(errno.ENOENT)
            path = folder + b"/" + path
        return self.view.resolve(path, follows=follows)

    def entry(self, name: Name | None = None, *, is_a_folder: bool = False) -> FilePlace:
        """Resolve the path that a system call creates, removes or renames.

        A final symlink is not followed, even if the path ends with a slash.
        """
        start, typed, _ = name or self.name()
        place = self.place(Name(start, path := typed.rstrip(b"/") or typed, follows=False))
        if path != typed and not is_a_folder:
            raise failure(errno.ENOTDIR)
        return place

    def existing_entry(self, name: Name) -> tuple[FilePlace, os.stat_result]:
        if os.path.basename(name.path.rstrip(b"/")) in (b".", b".."):
            raise failure(errno.EINVAL)
        status = (place := self.entry(name, is_a_folder=True)).status()
        if name.path.endswith(b"/") and not stat.S_ISDIR(status.st_mode):
            raise failure(errno.ENOTDIR)
        return place, status

    def hold(self, place: FilePlace, flags: int = os.O_PATH) -> int:
        """Open a sandbox file on the host, and return a descriptor that is closed when the system call is finished."""
        return self.keep(os.open(place.host, flags if place.is_nameless else flags | os.O_NOFOLLOW))

    def keep(self, file: int) -> int:
        self._open.append(file)
        return file

    def find(self, name: Name) -> int | None:
        try:
            return self.hold(self.place(name))
        except OSError:
            return None

    def folder_of(self, name: Name) -> int | None:
        return self.find(Name(name.start, os.path.dirname(name.path.rstrip(b"/") or b"/") or b"."))

    def path_of(self, file: int) -> bytes:
        path = self.view.path_of(host := super().path_of(file))
        return host if path is None else path or b"/"

    def is_in_the_image(self, file: int) -> bool:
        return self.view.open_file(file).mount is None

    def _own(self, entry: str, flags: int = os.O_PATH) -> int:
        if entry == "root":
            return _THE_ROOT
        try:
            return super()._own(entry, flags)
        except FileNotFoundError:
            raise failure(errno.EBADF) from None
