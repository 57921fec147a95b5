"""Starts a command as a locked-down pod would: under a seccomp filter that refuses some system calls."""

import errno
import os
import sys

_REFUSING = """
import ctypes, errno, os, struct, sys
pairs = [map(int, pair.split(":")) for pair in sys.argv[1].split(",")]
rules = [row for number, error in pairs for row in ((0x15, 0, 1, number), (6, 0, 0, 0x50000 | error))]
# clone3 hides its flags, and clone must not make a user namespace.
rules += [(0x15, 0, 1, 435), (6, 0, 0, 0x50000 | errno.ENOSYS), (0x15, 0, 3, int(sys.argv[2])), (0x20, 0, 0, 16)]
rules += [(0x45, 0, 1, 0x10000000), (6, 0, 0, 0x50000 | errno.EPERM)]
rows = [(0x20, 0, 0, 0), *rules, (6, 0, 0, 0x7FFF0000)]
program = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *row) for row in rows))
prctl, zero = ctypes.CDLL(None).prctl, ctypes.c_ulong(0)
assert not prctl(38, ctypes.c_ulong(1), zero, zero, zero)
assert not prctl(22, ctypes.c_ulong(2), struct.pack("HP", len(rows), ctypes.addressof(program)))
os.execvp(sys.argv[3], sys.argv[3:])
"""
_NUMBERS = {
    "x86_64": {"unshare": 272, "mount": 165, "clone": 56, "ptrace": 101, "landlock": 444, "setxattr": 188},
    "aarch64": {"unshare": 97, "mount": 40, "clone": 220, "ptrace": 117, "landlock": 444, "setxattr": 5},
}


def in_a_pod(*also_refused, lacking=None):
    """Return the words that go before a command."""
    numbers = _NUMBERS[os.uname().machine]
    errors = dict.fromkeys(("unshare", "mount", *also_refused), errno.EPERM) | {lacking: errno.ENOTSUP}
    refused = ",".join(f"{numbers[name]}:{error}" for name, error in errors.items() if name)
    return [sys.executable, "-ISc", _REFUSING, refused, str(numbers["clone"])]
