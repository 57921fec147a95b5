"""Answers the sandbox's system calls, one at a time."""

import errno
import os
import stat
from collections.abc import Callable

from envkiln.sandbox.kernel.notifications import MACHINE, CallQueue, Notification
from envkiln.sandbox.owners.answers import Answers, Denied, Supervised
from envkiln.sandbox.owners.calls import FOR_ALL_BUT_ROOT, FOR_EVERYONE
from envkiln.sandbox.translation.borrowing import ThreadGone
from envkiln.sandbox.translation.calls import calls_on
from envkiln.sandbox.translation.guest import ANSWERED, Guest
from envkiln.sandbox.translation.identity import Identity
from envkiln.sandbox.translation.programs import Programs
from envkiln.sandbox.translation.reading import ReadingCalls
from envkiln.sandbox.translation.settings import Supervision
from envkiln.sandbox.translation.sockets import Sockets
from envkiln.sandbox.translation.starting import StartingCalls
from envkiln.sandbox.translation.view import FilePlace, RootView
from envkiln.sandbox.translation.writing import WritingCalls

Action = Callable[[Guest], int | None]
"""A handler for one system call. It returns the call's result, or None to let the kernel run the call."""


class Server:
    def __init__(self, settings: Supervision, view: RootView, programs: bytes) -> None:
        self._settings, self._view = settings, view
        root = os.fsdecode(settings.root)
        self._owners = owners = Answers(Supervised(root, settings.uid, settings.gids, settings.date, settings.links))
        self._writing = WritingCalls(settings, view, owners)
        parts = {
            "reading": ReadingCalls(settings, view, owners),
            "writing": self._writing,
            "starting": StartingCalls(Programs(programs, settings.emulator, view), settings.password),
            "sockets": Sockets(settings, self._writing),
            "identity": Identity(settings),
            "owners": owners,
        }
        self._calls = calls_on(MACHINE)
        self._actions: dict[int, Action] = {
            number: getattr(parts[call.action.partition(".")[0]], call.action.partition(".")[2])
            for number, call in self._calls.items()
        }
        judged = [*FOR_ALL_BUT_ROOT.values(), FOR_EVERYONE["execve"]] if settings.uid and settings.shows_owners else []
        self._judged = {getattr(call, MACHINE): call for call in judged}

    def mount(self, source: bytes, target: bytes, *, is_writable: bool) -> None:
        """Make the host path `source` appear at `target` in the sandbox.

        Missing mount points are created as bubblewrap would create them, so that both sandboxes give the same layers.
        """
        names = [name for name in target.split(b"/") if name]
        place, mode_above = self._view.resolve(b""), 0o755 if target == b"/etc/hosts" else 0o700
        for count, name in enumerate(names, 1):
            if not (place := self._view.resolve(place.path + b"/" + name)).status_if_any():
                if count < len(names) or os.path.isdir(source):
                    self._writing.add_folder(place, mode_above if count < len(names) else 0o755)
                else:
                    os.mknod(self._writing.new(place), stat.S_IFREG | 0o444)
        self._view.mount(source, place.path, is_writable=is_writable)

    def answer(self, queue: CallQueue, waiting: Notification) -> None:
        guest = Guest(queue, waiting, self._calls[waiting.number], self._view)
        try:
            result = self._refusal(guest) or self._result(self._actions[waiting.number], guest)
        except OSError as error:
            result = -(error.errno or errno.EIO)
        except Denied:
            result = -errno.EACCES
        except (OverflowError, ValueError):
            result = -errno.EINVAL
        except RecursionError:
            result = -errno.ENAMETOOLONG
        except ThreadGone:
            result = ANSWERED
        finally:
            guest.close()
        if result != ANSWERED:
            queue.answer(waiting, result)

    def _refusal(self, guest: Guest) -> int:
        """Return a negative errno if the emulated file owners forbid this system call to a non-root user, or else 0."""
        if not (judged := self._judged.get(guest.waiting.number)):
            return 0
        own, guest.call = guest.call, judged
        try:
            return -(getattr(self._owners, judged.action)(guest) or 0)
        except OSError:
            return 0
        finally:
            guest.call = own

    def _result(self, action: Action, guest: Guest) -> int | None:
        """Run a system call's handler and return its result, ignoring file permissions if the sandbox's user is root.

        The supervisor itself is not root, so it adds the missing permissions for the duration of the call.
        """
        opened: list[tuple[bytes, int]] = []
        try:
            while True:
                try:
                    return action(guest)
                except PermissionError as error:
                    if error.errno != errno.EACCES or self._settings.uid or not self._unlock_one(guest, opened):
                        raise
        finally:
            for link, mode in reversed(opened):
                # A chmod may reach a closed folder by a path through that folder, and then the new mode must stay.
                if not (guest.given_a_mode and os.path.samestat(os.stat(link), guest.given_a_mode)):
                    os.chmod(link, mode)

    def _unlock_one(self, guest: Guest, opened: list[tuple[bytes, int]]) -> bool:
        for path in sorted({above for place in self._view.visited for above in self._changeable(place)}):
            try:
                status = os.lstat(path)
            except OSError:
                continue
            needed = {stat.S_IFDIR: 0o700, stat.S_IFREG: 0o600}.get(stat.S_IFMT(status.st_mode), 0)
            if needed & ~status.st_mode and status.st_uid == os.getuid():
                # Refer to the file by descriptor, since the call may rename it.
                link = b"/proc/self/fd/%d" % guest.keep(os.open(path, os.O_PATH | os.O_NOFOLLOW))
                opened.append((link, stat.S_IMODE(status.st_mode)))
                os.chmod(link, stat.S_IMODE(status.st_mode) | needed)
                return True
        return False

    def _changeable(self, place: FilePlace) -> list[bytes]:
        """Return the host paths of a sandbox file and its parent folders, as far as the sandbox may modify them."""
        if place.is_nameless or (place.mount and not place.mount.is_writable):
            return []
        inner = place.path[len(place.mount.target) :] if place.mount else place.path
        top = place.host.removesuffix(inner) if place.mount else self._view.overlay.upper
        names = inner.split(b"/")
        return [top + b"/".join(names[:count]) for count in range(1, len(names) + 1)]
