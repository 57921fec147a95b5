"""Lists how each system call that could reach outside the sandbox is handled. All others go straight to the kernel."""

from typing import NamedTuple

from envkiln.sandbox.owners.calls import FOR_ALL_BUT_ROOT, FOR_EVERYONE, Call, Operand


class Numbers(NamedTuple):
    x86_64: int
    aarch64: int | None


SET_DUMPABLE = 4
TYPING_REQUESTS = (0x5412, 0x541C)
"""The ioctls TIOCSTI and TIOCLINUX, which could inject keystrokes into the user's terminal."""
FAST_OPEN = 0x20000000
"""MSG_FASTOPEN, the flag that makes a send call also open a connection."""
NEW_LISTENER = 8
FIRST_NEW_CALL = 424

_PATH, _LINK, _OPEN = Operand(path=0), Operand(path=0, follows=False), Operand(folder=0)
_AT, _LINK_AT = Operand(0, 1), Operand(0, 1, follows=False)
_OF_OWNERS = FOR_EVERYONE | FOR_ALL_BUT_ROOT


def _as(action: str, **values: int) -> dict[str, Call]:
    """Copy calls from the table in `owners/calls.py`, and give them the handler `action`.

    Each keyword names a call, and its value is the position of that call's mode, buffer or similar argument.
    """
    return {name: _OF_OWNERS[name]._replace(action=action, value=value) for name, value in values.items()}


def _xattr(action: str, name: str, x86_64: int, aarch64: int) -> dict[str, Call]:
    forms = enumerate((("", _PATH), ("l", _LINK), ("f", _OPEN)))
    return {prefix + name: Call(x86_64 + step, aarch64 + step, action, (one,), 1) for step, (prefix, one) in forms}


TRANSLATED = {
    **_as("reading.open", open=1, openat=2),
    **_as("reading.create", creat=1),
    **_as("reading.stat", stat=1, fstat=1, lstat=1, newfstatat=2),
    **_as("reading.statx", statx=4),
    **_as("reading.access", access=1, faccessat=2, faccessat2=2),
    "readlink": Call(89, None, "reading.read_link", (_LINK,), 1),
    "readlinkat": Call(267, 78, "reading.read_link", (_LINK_AT,), 2),
    "statfs": Call(137, 43, "reading.describe_file_system", (_PATH,), 1),
    "getcwd": Call(79, 17, "reading.working_folder", ()),
    **_xattr("reading.get_attribute", "getxattr", 191, 8),
    **_as("writing.make_folder", mkdir=1, mkdirat=2),
    **_as("writing.make_node", mknod=1, mknodat=2),
    **_as("writing.make_link", symlink=0, symlinkat=0),
    "link": Call(86, None, "writing.make_hard_link", (_LINK, Operand(path=1, follows=False))),
    "linkat": Call(265, 37, "writing.make_hard_link", (_LINK_AT, Operand(2, 3, follows=False)), 4),
    **_as("writing.remove_folder", rmdir=0),
    **_as("writing.remove", unlink=0, unlinkat=2),
    **_as("writing.rename", rename=0, renameat=0, renameat2=4),
    **_as("writing.truncate", truncate=1),
    **_as("writing.chmod", chmod=1, fchmod=1, fchmodat=2, fchmodat2=2),
    **_as("writing.chown", chown=1, fchown=1, lchown=1, fchownat=2),
    **_as("writing.set_times", utimensat=2),
    "utime": Call(132, None, "writing.set_seconds", (_PATH,), 1),
    "utimes": Call(235, None, "writing.set_microseconds", (_PATH,), 1),
    "futimesat": Call(261, None, "writing.set_microseconds", (_AT,), 2),
    **_xattr("writing.set_attribute", "setxattr", 188, 5),
    **_xattr("writing.remove_attribute", "removexattr", 197, 14),
    **_as("starting.enter", chdir=0),
    **_as("starting.execute", execve=1),
    "execveat": Call(322, 281, "starting.execute", (Operand(0, 1, 4),), 2),
    "socket": Call(41, 198, "sockets.make", ()),
    "socketpair": Call(53, 199, "sockets.make_pair", ()),
    "bind": Call(49, 200, "sockets.bind", ()),
    "connect": Call(42, 203, "sockets.connect", ()),
    "getsockname": Call(51, 204, "sockets.name", ()),
    "uname": Call(63, 160, "identity.system", ()),
    "getuid": Call(102, 174, "identity.user", ()),
    "geteuid": Call(107, 175, "identity.user", ()),
    "getgid": Call(104, 176, "identity.group", ()),
    "getegid": Call(108, 177, "identity.group", ()),
    "getresuid": Call(118, 148, "identity.users", ()),
    "getresgid": Call(120, 150, "identity.groups", ()),
    "getgroups": Call(115, 158, "identity.other_groups", ()),
    "setuid": Call(105, 146, "identity.set_users", (), 1),
    "setreuid": Call(113, 145, "identity.set_users", (), 2),
    "setresuid": Call(117, 147, "identity.set_users", (), 3),
    "setgid": Call(106, 144, "identity.set_groups", (), 1),
    "setregid": Call(114, 143, "identity.set_groups", (), 2),
    "setresgid": Call(119, 149, "identity.set_groups", (), 3),
    "setfsuid": Call(122, 151, "identity.user", ()),
    "setfsgid": Call(123, 152, "identity.group", ()),
    "kill": Call(62, 129, "identity.on_a_process", ()),
    "prlimit64": Call(302, 261, "identity.on_a_process", (), only_if=((0, False, 0),)),
    "rt_sigaction": FOR_EVERYONE["rt_sigaction"]._replace(action="owners.restart"),
}
TRUE_FOR_ROOT = {"getuid": Numbers(102, 174), "geteuid": Numbers(107, 175), "capset": Numbers(126, 91)}
"""System calls such as `getuid` that always return 0 for root, so the seccomp filter can answer them itself."""
FORBIDDEN = {
    "setgroups": Numbers(116, 159),
    "syslog": Numbers(103, 116),
    "pivot_root": Numbers(155, 41),
    "chroot": Numbers(161, 51),
    "acct": Numbers(163, 89),
    "mount": Numbers(165, 40),
    "umount2": Numbers(166, 39),
    "swapon": Numbers(167, 224),
    "swapoff": Numbers(168, 225),
    "quotactl": Numbers(179, 60),
    "unshare": Numbers(272, 97),
    "setns": Numbers(308, 268),
    "bpf": Numbers(321, 280),
}
MISSING = {
    # These calls take a path. Programs cope without them, as they do on a kernel that lacks them.
    "uselib": Numbers(134, None),
    "inotify_init": Numbers(253, None),
    "inotify_init1": Numbers(294, 26),
    "fanotify_init": Numbers(300, 262),
    "name_to_handle_at": Numbers(303, 264),
    "open_by_handle_at": Numbers(304, 265),
    # These calls would reach the keyrings, shared memory and message queues of the surrounding job.
    "add_key": Numbers(248, 217),
    "request_key": Numbers(249, 218),
    "keyctl": Numbers(250, 219),
    "shmget": Numbers(29, 194),
    "shmat": Numbers(30, 196),
    "shmctl": Numbers(31, 195),
    "semget": Numbers(64, 190),
    "semop": Numbers(65, 193),
    "semctl": Numbers(66, 191),
    "semtimedop": Numbers(220, 192),
    "msgget": Numbers(68, 186),
    "msgsnd": Numbers(69, 189),
    "msgrcv": Numbers(70, 188),
    "msgctl": Numbers(71, 187),
    "mq_open": Numbers(240, 180),
    "mq_unlink": Numbers(241, 181),
}
NEW_AND_HARMLESS = {
    name: Numbers(number, number)
    for name, number in {
        "pidfd_send_signal": 424,
        "pidfd_open": 434,
        "clone3": 435,
        "close_range": 436,
        "epoll_pwait2": 441,
        "futex_waitv": 449,
    }.items()
}
OTHERS = {
    "close": Numbers(3, 57),
    "mmap": Numbers(9, 222),
    "ioctl": Numbers(16, 29),
    "sendto": Numbers(44, 206),
    "sendmsg": Numbers(46, 211),
    "fchdir": Numbers(81, 50),
    "prctl": Numbers(157, 167),
    "sendmmsg": Numbers(307, 269),
    "seccomp": Numbers(317, 277),
}
"""System calls whose arguments the seccomp filter inspects, or that the supervisor makes a sandboxed thread run."""


def calls_on(machine: str) -> dict[int, Call]:
    return {number: call for call in TRANSLATED.values() if (number := getattr(call, machine)) is not None}


def number_of(name: str, machine: str) -> int:
    return int(getattr(OTHERS.get(name) or TRANSLATED.get(name) or TRUE_FOR_ROOT[name], machine))
