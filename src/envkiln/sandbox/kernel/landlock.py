"""Confines this process and its children with Landlock, which needs no privilege."""

import ctypes
import os
import stat
import struct
from collections.abc import Iterable

from envkiln.sandbox.kernel.notifications import LIBC, checked, forbid_new_privileges

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_ASK_FOR_THE_VERSION = _PATH_BENEATH = 1
_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_FOLDER, _TRUNCATE = 1, 2, 4, 8, 1 << 14
_OF_FILES = _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE
_RIGHTS = {2: (1 << 14) - 1, 3: (1 << 15) - 1}
_SCOPES_VERSION, _SOCKETS_AND_SIGNALS = 6, 3
READ, WRITE = _EXECUTE | _READ_FILE | _READ_FOLDER, -1
OLDEST_VERSION = 2
"""Before it, which came with Linux 5.19, a confined process can't move a file to another folder."""


def landlock_version() -> int:
    """Return 0 if the kernel or the container offers no Landlock."""
    return max(int(LIBC.syscall(_CREATE_RULESET, None, ctypes.c_size_t(0), _ASK_FOR_THE_VERSION)), 0)


def confine(allowed: Iterable[tuple[bytes, int]]) -> None:
    """Allow only these rights beneath these paths, and no look into a process that isn't confined at least as much."""
    version = landlock_version()
    handled = _RIGHTS[min(version, max(_RIGHTS))]
    described = struct.pack("QQQ", handled, 0, _SOCKETS_AND_SIGNALS if version >= _SCOPES_VERSION else 0)
    ruleset = checked(LIBC.syscall(_CREATE_RULESET, described, ctypes.c_size_t(len(described)), 0))
    for path, rights in allowed:
        file = os.open(path, os.O_PATH)
        possible = handled if stat.S_ISDIR(os.fstat(file).st_mode) else handled & _OF_FILES
        # This fails for a pipe, which needs no rule. A rule that is missing only forbids more.
        LIBC.syscall(_ADD_RULE, ruleset, _PATH_BENEATH, struct.pack("=Qi", rights & possible, file), 0)
        os.close(file)
    forbid_new_privileges()
    checked(LIBC.syscall(_RESTRICT_SELF, ruleset, 0))
    os.close(ruleset)
