"""Builds the sandbox's seccomp filters, which fake a system call's success, refuse it, or hand it to a supervisor.

chown is faked because, with one mapped uid, a chown to any other uid fails and stops dpkg. Syncing is faked because it
is most of dpkg's time, and is pointless for files that are about to be packed.
"""

import errno
import struct
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from envkiln.base.platforms import AMD64, ARM64, Platform
from envkiln.sandbox.owners.calls import Call, calls_for
from envkiln.sandbox.translation import calls as translated

_AUDIT_ARCHITECTURE = {AMD64: 0xC000003E, ARM64: 0xC00000B7}
# fsync, fdatasync, sync, sync_file_range and syncfs.
_SYNCING = {AMD64: (74, 75, 162, 277, 306), ARM64: (81, 82, 83, 84, 267)}
_LISTING_ATTRIBUTES = {AMD64: (194, 195, 196, 465), ARM64: (11, 12, 13, 465)}
_LOAD, _JUMP_IF_EQUAL, _JUMP_IF_AT_LEAST, _JUMP_IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x35, 0x45, 0x06
_NUMBER, _ARCHITECTURE, _ARGUMENTS = 0, 4, 16
_ALLOW, _ERRNO, _NOTIFY = 0x7FFF0000, 0x00050000, 0x7FC00000
_PRETEND, _UNKNOWN = _ERRNO, _ERRNO | errno.ENOSYS
_LOWER_HALF = 0xFFFFFFFF

_Instruction = tuple[int, int, int, int]
"""A classic BPF instruction: the opcode, the jump offsets for true and for false, and the operand."""


class _Test(NamedTuple):
    offset: int
    value: int
    wanted: bool = True
    code: int = _JUMP_IF_EQUAL


class _FilterRule(NamedTuple):
    number: int
    action: int
    tests: Sequence[_Test] = ()


def pretending_filter(host: Platform, *, with_chown: bool) -> bytes:
    return _filter(host, _faking_rules(host, with_chown))


def supervising_filter(host: Platform, uid: int) -> bytes:
    return _filter(host, [*_without_attributes(host), *_supervised_rules(calls_for(host.machine, uid))])


def translating_filter(host: Platform, uid: int, gid: int, password: int, *, building: bool, with_chown: bool) -> bytes:
    """Return the seccomp filter for the sandbox without namespaces, which hands file calls to a supervisor process.

    No call that takes a path reaches the kernel, except an `execveat` that the supervisor injects. That one is
    recognised by the secret number `password` in its sixth argument. A call that is newer than our tables might take a
    path too, so it fails with ENOSYS.
    """

    def numbers(table: Mapping[str, translated.Numbers]) -> list[int]:
        return [number for pair in table.values() if (number := getattr(pair, host.machine)) is not None]

    def rule(name: str, action: int, *tests: _Test) -> _FilterRule:
        return _FilterRule(translated.number_of(name, host.machine), action, tests)

    last = _argument(5)
    rules = [
        *(_faking_rules(host, with_chown) if building else _without_attributes(host)),
        rule("execveat", _ALLOW, _Test(last, password & _LOWER_HALF), _Test(last + 4, password >> 32)),
        # The supervisor can't read the memory of a non-dumpable process, so ignore requests to become one.
        rule("prctl", _PRETEND, _Test(_argument(0), translated.SET_DUMPABLE)),
        # Forbid new seccomp listeners, or a command that outlived the supervisor could answer its own calls.
        rule("seccomp", _ERRNO | errno.EBUSY, _Test(_argument(1), translated.NEW_LISTENER, code=_JUMP_IF_ANY_BIT)),
        *(rule("ioctl", _ERRNO | errno.EPERM, _Test(_argument(1), code)) for code in translated.TYPING_REQUESTS),
        *(
            rule(name, _ERRNO | errno.EOPNOTSUPP, _Test(_argument(at), translated.FAST_OPEN, code=_JUMP_IF_ANY_BIT))
            for name, at in (("sendto", 3), ("sendmsg", 2), ("sendmmsg", 3))
        ),
        *(_FilterRule(number, _PRETEND) for number in (() if uid else numbers(translated.TRUE_FOR_ROOT))),
        *(rule(name, _PRETEND) for name in (() if gid else ("getgid", "getegid"))),
        *_supervised_rules(translated.calls_on(host.machine)),
        *(_FilterRule(number, _ERRNO | errno.EPERM) for number in numbers(translated.FORBIDDEN)),
        *(_FilterRule(number, _UNKNOWN) for number in numbers(translated.MISSING)),
        *(_FilterRule(number, _ALLOW) for number in numbers(translated.NEW_AND_HARMLESS)),
    ]
    newer = [(_JUMP_IF_AT_LEAST, 0, 1, translated.FIRST_NEW_CALL), (_RETURN, 0, 0, _UNKNOWN)]
    return _filter(host, rules, newer, of_other_architectures=_UNKNOWN)


def _faking_rules(host: Platform, with_chown: bool) -> list[_FilterRule]:
    chowning = (number for number, call in calls_for(host.machine, 0).items() if with_chown and call.action == "chown")
    return [*_without_attributes(host), *(_FilterRule(number, _PRETEND) for number in (*_SYNCING[host], *chowning))]


def _without_attributes(host: Platform) -> list[_FilterRule]:
    """Return seccomp rules that make every file list no extended attributes.

    One attribute stores a file's emulated owner, and programs must not copy it.
    """
    return [_FilterRule(number, _PRETEND) for number in _LISTING_ATTRIBUTES[host]]


def _supervised_rules(calls: Mapping[int, Call]) -> Iterator[_FilterRule]:
    for number, call in calls.items():
        yield _FilterRule(number, _NOTIFY, [_Test(_argument(at), value, equal) for at, equal, value in call.only_if])


def _argument(position: int) -> int:
    """Return the offset in `seccomp_data` of the lower 32 bits of the argument at `position`."""
    return _ARGUMENTS + 8 * position


def _filter(
    host: Platform,
    rules: Iterable[_FilterRule],
    rest: Sequence[_Instruction] = (),
    of_other_architectures: int = _ALLOW,
) -> bytes:
    """Compile `rules` into a BPF program in which the first matching rule decides."""
    program = [
        (_LOAD, 0, 0, _ARCHITECTURE),
        (_JUMP_IF_EQUAL, 1, 0, _AUDIT_ARCHITECTURE[host]),
        (_RETURN, 0, 0, of_other_architectures),
        (_LOAD, 0, 0, _NUMBER),
    ]
    for number, action, tests in rules:
        body: list[_Instruction] = [(_RETURN, 0, 0, action)]
        for offset, value, wanted, code in reversed(tests):
            body = [
                (_LOAD, 0, 0, offset),
                (code, 0, len(body), value) if wanted else (code, len(body), 0, value),
                *body,
            ]
        body += [(_LOAD, 0, 0, _NUMBER)] if tests else []
        program += [(_JUMP_IF_EQUAL, 0, len(body), number), *body]
    return b"".join(struct.pack("HBBI", *instruction) for instruction in [*program, *rest, (_RETURN, 0, 0, _ALLOW)])
