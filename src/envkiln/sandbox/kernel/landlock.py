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
"""The oldest usable Landlock ABI (Linux 5.19). With older ones, a confined process can't move files between folders."""


def landlock_version() -> int:
    """Return the Landlock ABI version, or 0 if the kernel or the container doesn't offer Landlock."""
    return max(int(LIBC.syscall(_CREATE_RULESET, None, ctypes.c_size_t(0), _ASK_FOR_THE_VERSION)), 0)


def confine(allowed: Iterable[tuple[bytes, int]]) -> None:
    """Restrict this process and its children to the given (path, access rights) pairs.

    Landlock also stops the process from inspecting any process that is less confined.
    """
    version = landlock_version()
    handled = _RIGHTS[min(version, max(_RIGHTS))]
    described = struct.pack("QQQ", handled, 0, _SOCKETS_AND_SIGNALS if version >= _SCOPES_VERSION else 0)
    ruleset = checked(LIBC.syscall(_CREATE_RULESET, described, ctypes.c_size_t(len(described)), 0))
    for path, rights in allowed:
        file = os.open(path, os.O_PATH)
        possible = handled if stat.S_ISDIR(os.fstat(file).st_mode) else handled & _OF_FILES
        # Errors are ignored: adding a rule fails for a pipe, which needs none, and a missing rule only forbids more.
        LIBC.syscall(_ADD_RULE, ruleset, _PATH_BENEATH, struct.pack("=Qi", rights & possible, file), 0)
        os.close(file)
    forbid_new_privileges()
    checked(LIBC.syscall(_RESTRICT_SELF, ruleset, 0))
    os.close(ruleset)
