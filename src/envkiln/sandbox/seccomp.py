"""A seccomp filter that makes some system calls succeed without doing anything.

With one mapped uid, chown to any other fails, and dpkg stops. Syncing is pointless for a tree that is
about to be packed, and is most of dpkg's time.
"""

import struct

from envkiln.base.platforms import AMD64, ARM64, Platform

_AUDIT_ARCHITECTURE = {AMD64: 0xC000003E, ARM64: 0xC00000B7}
_IGNORED = {
    # chown, fchown, lchown, fchownat; fsync, fdatasync, sync, sync_file_range, syncfs
    AMD64: (92, 93, 94, 260, 74, 75, 162, 277, 306),
    # fchownat, fchown; sync, fsync, fdatasync, sync_file_range, syncfs
    ARM64: (54, 55, 81, 82, 83, 84, 267),
}
_LOAD, _JUMP_IF_EQUAL, _RETURN = 0x20, 0x15, 0x06
_NUMBER, _ARCHITECTURE = 0, 4
_ALLOW, _ERRNO_ZERO = 0x7FFF0000, 0x00050000


def pretending_filter(host: Platform) -> bytes:
    """Classic BPF; each instruction is (code, skip if true, skip if false, operand)."""
    calls = _IGNORED[host]
    program = [
        (_LOAD, 0, 0, _ARCHITECTURE),
        (_JUMP_IF_EQUAL, 0, len(calls) + 1, _AUDIT_ARCHITECTURE[host]),
        (_LOAD, 0, 0, _NUMBER),
        *((_JUMP_IF_EQUAL, len(calls) - index, 0, call) for index, call in enumerate(calls)),
        (_RETURN, 0, 0, _ALLOW),
        (_RETURN, 0, 0, _ERRNO_ZERO),
    ]
    return b"".join(struct.pack("HBBI", *instruction) for instruction in program)
