"""The sandbox's seccomp filters. One makes some system calls succeed without doing anything, and one hands calls over.

With one mapped uid, chown to any other fails, and dpkg stops. Syncing is pointless for a tree that is
about to be packed, and is most of dpkg's time.
"""

import struct
from collections.abc import Mapping

from envkiln.base.platforms import AMD64, ARM64, Platform
from envkiln.sandbox.owners.calls import calls_for

_AUDIT_ARCHITECTURE = {AMD64: 0xC000003E, ARM64: 0xC00000B7}
# fsync, fdatasync, sync, sync_file_range and syncfs.
_SYNCING = {AMD64: (74, 75, 162, 277, 306), ARM64: (81, 82, 83, 84, 267)}
_LISTING_ATTRIBUTES = {AMD64: (194, 195, 196, 465), ARM64: (11, 12, 13, 465)}
_LOAD, _JUMP_IF_EQUAL, _RETURN = 0x20, 0x15, 0x06
_NUMBER, _ARCHITECTURE = 0, 4
_ALLOW, _ERRNO_ZERO, _NOTIFY = 0x7FFF0000, 0x00050000, 0x7FC00000


def pretending_filter(host: Platform, *, with_chown: bool) -> bytes:
    """No file seems to have extended attributes, so that no program copies an owner's mark."""
    chowning = (number for number, call in calls_for(host.machine, 0).items() if with_chown and call.action == "chown")
    return _filter(host, dict.fromkeys((*_SYNCING[host], *_LISTING_ATTRIBUTES[host], *chowning), _ERRNO_ZERO))


def supervising_filter(host: Platform, uid: int) -> bytes:
    hidden = dict.fromkeys(_LISTING_ATTRIBUTES[host], _ERRNO_ZERO)
    return _filter(host, hidden | dict.fromkeys(calls_for(host.machine, uid), _NOTIFY))


def _filter(host: Platform, actions: Mapping[int, int]) -> bytes:
    """Classic BPF; each instruction is (code, skip if true, skip if false, operand)."""
    program = [
        (_LOAD, 0, 0, _ARCHITECTURE),
        (_JUMP_IF_EQUAL, 0, 2 * len(actions) + 1, _AUDIT_ARCHITECTURE[host]),
        (_LOAD, 0, 0, _NUMBER),
    ]
    for number, action in actions.items():
        program += [(_JUMP_IF_EQUAL, 0, 1, number), (_RETURN, 0, 0, action)]
    return b"".join(struct.pack("HBBI", *instruction) for instruction in [*program, (_RETURN, 0, 0, _ALLOW)])
