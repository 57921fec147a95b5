"""The sandbox's seccomp filters. They make system calls succeed without doing anything, refuse them, or hand them over.

With one mapped uid, chown to any other fails, and dpkg stops. Syncing is pointless for a tree that is
about to be packed, and is most of dpkg's time.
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
"""Classic BPF: the code, how far to skip if true and if false, and the operand."""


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
    return _filter(host, _pretending(host, with_chown))


def supervising_filter(host: Platform, uid: int) -> bytes:
    return _filter(host, [*_without_attributes(host), *_handed_over(calls_for(host.machine, uid))])


def translating_filter(host: Platform, uid: int, gid: int, password: int, *, building: bool, with_chown: bool) -> bytes:
    """No call reaches the kernel with a path, unless it is the supervisor's `execveat` and has the password.

    A call that is newer than our tables might take a path too, so it seems not to exist.
    """

    def numbers(table: Mapping[str, translated.Numbers]) -> list[int]:
        return [number for pair in table.values() if (number := getattr(pair, host.machine)) is not None]

    def rule(name: str, action: int, *tests: _Test) -> _FilterRule:
        return _FilterRule(translated.number_of(name, host.machine), action, tests)

    last = _argument(5)
    rules = [
        *(_pretending(host, with_chown) if building else _without_attributes(host)),
        rule("execveat", _ALLOW, _Test(last, password & _LOWER_HALF), _Test(last + 4, password >> 32)),
        # The supervisor couldn't read the memory of a process that refuses to be dumped.
        rule("prctl", _PRETEND, _Test(_argument(0), translated.SET_DUMPABLE)),
        # Should a command outlive the supervisor, it could otherwise answer its own calls.
        rule("seccomp", _ERRNO | errno.EBUSY, _Test(_argument(1), translated.NEW_LISTENER, code=_JUMP_IF_ANY_BIT)),
        *(rule("ioctl", _ERRNO | errno.EPERM, _Test(_argument(1), code)) for code in translated.TYPING_REQUESTS),
        *(
            rule(name, _ERRNO | errno.EOPNOTSUPP, _Test(_argument(at), translated.FAST_OPEN, code=_JUMP_IF_ANY_BIT))
            for name, at in (("sendto", 3), ("sendmsg", 2), ("sendmmsg", 3))
        ),
        *(_FilterRule(number, _PRETEND) for number in (() if uid else numbers(translated.TRUE_FOR_ROOT))),
        *(rule(name, _PRETEND) for name in (() if gid else ("getgid", "getegid"))),
        *_handed_over(translated.calls_on(host.machine)),
        *(_FilterRule(number, _ERRNO | errno.EPERM) for number in numbers(translated.FORBIDDEN)),
        *(_FilterRule(number, _UNKNOWN) for number in numbers(translated.MISSING)),
        *(_FilterRule(number, _ALLOW) for number in numbers(translated.NEW_AND_HARMLESS)),
    ]
    newer = [(_JUMP_IF_AT_LEAST, 0, 1, translated.FIRST_NEW_CALL), (_RETURN, 0, 0, _UNKNOWN)]
    return _filter(host, rules, newer, of_other_architectures=_UNKNOWN)


def _pretending(host: Platform, with_chown: bool) -> list[_FilterRule]:
    chowning = (number for number, call in calls_for(host.machine, 0).items() if with_chown and call.action == "chown")
    return [*_without_attributes(host), *(_FilterRule(number, _PRETEND) for number in (*_SYNCING[host], *chowning))]


def _without_attributes(host: Platform) -> list[_FilterRule]:
    """No file seems to have extended attributes, so that no program copies an owner's mark."""
    return [_FilterRule(number, _PRETEND) for number in _LISTING_ATTRIBUTES[host]]


def _handed_over(calls: Mapping[int, Call]) -> Iterator[_FilterRule]:
    for number, call in calls.items():
        yield _FilterRule(number, _NOTIFY, [_Test(_argument(at), value, equal) for at, equal, value in call.only_if])


def _argument(position: int) -> int:
    """Return the offset of its lower half."""
    return _ARGUMENTS + 8 * position


def _filter(
    host: Platform,
    rules: Iterable[_FilterRule],
    rest: Sequence[_Instruction] = (),
    of_other_architectures: int = _ALLOW,
) -> bytes:
    """The first rule that fits decides."""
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
