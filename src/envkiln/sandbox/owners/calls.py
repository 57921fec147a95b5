"""Lists the system calls that are intercepted to emulate file owners, and the positions of their arguments."""

from typing import NamedTuple


class Operand(NamedTuple):
    """The positions of the system call arguments that together identify one file."""

    folder: int | None = None
    """The position of a folder's descriptor. If `path` is None, the descriptor is the file itself."""
    path: int | None = None
    flags: int | None = None
    follows: bool = True


class Call(NamedTuple):
    x86_64: int
    aarch64: int | None
    action: str
    """The name of the `Answers` method that handles the call."""
    operands: tuple[Operand, ...]
    value: int = 0
    """The position of the call's main argument that isn't a file: the buffer, the new uid or the requested access."""
    only_if: tuple[tuple[int, bool, int], ...] = ()
    """Conditions for supervising the call, each as (argument position, True for == or False for !=, value)."""


_PATH, _LINK, _OPEN = Operand(path=0), Operand(path=0, follows=False), Operand(folder=0)
_AT, _LINK_AT = Operand(0, 1), Operand(0, 1, follows=False)
_SECOND, _SECOND_AT = Operand(path=1, follows=False), Operand(2, 3, follows=False)
_SIGCHLD = 17

FOR_EVERYONE = {
    "stat": Call(4, None, "stat", (_PATH,), 1),
    "fstat": Call(5, 80, "stat", (_OPEN,), 1),
    "lstat": Call(6, None, "stat", (_LINK,), 1),
    "newfstatat": Call(262, 79, "stat", (Operand(0, 1, 3),), 2),
    "statx": Call(332, 291, "statx", (Operand(0, 1, 2),), 4),
    "chown": Call(92, None, "chown", (_PATH,), 1),
    "fchown": Call(93, 55, "chown", (_OPEN,), 1),
    "lchown": Call(94, None, "chown", (_LINK,), 1),
    "fchownat": Call(260, 54, "chown", (Operand(0, 1, 4),), 2),
    "execve": Call(59, 221, "enter", (_PATH,)),
    "rt_sigaction": Call(13, 134, "restart", (), only_if=((0, True, _SIGCHLD), (1, False, 0))),
}
FOR_ALL_BUT_ROOT = {
    "open": Call(2, None, "open", (_PATH,), 1),
    "openat": Call(257, 56, "open", (_AT,), 2),
    "creat": Call(85, None, "write", (_PATH,)),
    "truncate": Call(76, 45, "write", (_PATH,)),
    "access": Call(21, None, "access", (_PATH,), 1),
    "faccessat": Call(269, 48, "access", (_AT,), 2),
    "faccessat2": Call(439, 439, "access", (Operand(0, 1, 3),), 2),
    "chdir": Call(80, 49, "enter", (_PATH,)),
    "mkdir": Call(83, None, "create", (_LINK,)),
    "mkdirat": Call(258, 34, "create", (_LINK_AT,)),
    "mknod": Call(133, None, "create", (_LINK,)),
    "mknodat": Call(259, 33, "create", (_LINK_AT,)),
    "link": Call(86, None, "create", (_SECOND,)),
    "linkat": Call(265, 37, "create", (_SECOND_AT,)),
    "symlink": Call(88, None, "create", (_SECOND,)),
    "symlinkat": Call(266, 36, "create", (Operand(1, 2, follows=False),)),
    "rmdir": Call(84, None, "remove", (_LINK,)),
    "unlink": Call(87, None, "remove", (_LINK,)),
    "unlinkat": Call(263, 35, "remove", (_LINK_AT,)),
    "rename": Call(82, None, "rename", (_LINK, _SECOND)),
    "renameat": Call(264, 38, "rename", (_LINK_AT, _SECOND_AT)),
    "renameat2": Call(316, 276, "rename", (_LINK_AT, _SECOND_AT)),
    "chmod": Call(90, None, "chmod", (_PATH,)),
    "fchmod": Call(91, 52, "chmod", (_OPEN,)),
    "fchmodat": Call(268, 53, "chmod", (_AT,)),
    "fchmodat2": Call(452, 452, "chmod", (Operand(0, 1, 3),)),
    "utimensat": Call(280, 88, "touch", (Operand(0, 1, 3),)),
}


def calls_for(machine: str, uid: int) -> dict[int, Call]:
    calls = (FOR_EVERYONE | FOR_ALL_BUT_ROOT if uid else FOR_EVERYONE).values()
    return {number: call for call in calls if (number := getattr(call, machine)) is not None}
