"""Answers the system calls about user ids and the host name, as a user namespace with one mapped user would."""

import ctypes
import errno
import os
import struct

from envkiln.sandbox.owners.answers import UNCHANGED
from envkiln.sandbox.translation.guest import Guest
from envkiln.sandbox.translation.settings import Supervision

_FIELD_SIZE = 65


class Identity:
    def __init__(self, settings: Supervision) -> None:
        self._uid, self._gid = settings.uid, settings.gids[0]
        system, _, *rest = map(os.fsencode, os.uname())
        fields = (system, settings.host_name, *rest, b"(none)")
        self._system = b"".join(field.ljust(_FIELD_SIZE, b"\0") for field in fields)

    def system(self, guest: Guest) -> int:
        guest.write(guest.value(), self._system)
        return 0

    def user(self, _: Guest) -> int:
        return self._uid

    def group(self, _: Guest) -> int:
        return self._gid

    def users(self, guest: Guest) -> int:
        return self._all_three(guest, self._uid)

    def groups(self, guest: Guest) -> int:
        return self._all_three(guest, self._gid)

    def other_groups(self, _: Guest) -> int:
        return 0

    def set_users(self, guest: Guest) -> int:
        return self._allow_only_own_id(guest, self._uid)

    def set_groups(self, guest: Guest) -> int:
        return self._allow_only_own_id(guest, self._gid)

    def on_a_process(self, guest: Guest) -> int | None:
        """Refuse `kill` and `prlimit` on processes outside the sandbox.

        Landlock doesn't protect a process's resource limits, and protects against signals only from Linux 6.12.
        """
        # A negative pid means a process group, whose id is that of its first process.
        pid = ctypes.c_int(guest.value()).value
        is_outside = pid == -1 or (pid and os.path.exists(f"/proc/{abs(pid)}") and not guest.view.is_inside(abs(pid)))
        return -errno.ESRCH if is_outside else None

    @staticmethod
    def _all_three(guest: Guest, number: int) -> int:
        for address in guest.arguments[:3]:
            guest.write(address, struct.pack("I", number))
        return 0

    @staticmethod
    def _allow_only_own_id(guest: Guest, own: int) -> int:
        wanted = {argument & UNCHANGED for argument in guest.arguments[: guest.call.value]}
        return 0 if wanted <= {own, UNCHANGED} else -errno.EINVAL
