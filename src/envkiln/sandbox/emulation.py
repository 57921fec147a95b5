"""Runs programs for another architecture with qemu-user, without root and without changing the host.

Since Linux 6.7 a user namespace can have its own binfmt_misc table, which nested namespaces inherit. So the sandbox
starts inside one extra namespace, and the table disappears with that namespace.
"""

import os
import shutil
import struct
import tempfile
from pathlib import Path
from typing import NamedTuple

from envkiln.base.errors import EnvkilnError
from envkiln.base.once import once_per_call
from envkiln.base.platforms import AMD64, ARM64, Platform, host_platform
from envkiln.base.process import ProgramError, output_of
from envkiln.sandbox.translation.programs import loader_segment
from envkiln.tools import override_variable, overriding_program

Launcher = tuple[str, ...]
"""The arguments to put in front of a command so that it runs under emulation."""


class _Machine(NamedTuple):
    number: int
    """The `e_machine` value in an ELF header."""
    exit_code: bytes
    """Machine code for `exit(0)`."""


_MACHINES = {
    AMD64: _Machine(62, bytes.fromhex("31ff b83c000000 0f05")),  # xor edi, edi; mov eax, 60; syscall
    ARM64: _Machine(183, bytes.fromhex("000080d2 a80b80d2 010000d4")),  # mov x0, 0; mov x8, 93; svc 0
}
_ELF_START = struct.Struct("<16sHH")
_IDENTITY = b"\x7fELF\x02\x01\x01"  # 64 bits, little-endian
_EXECUTABLE = 2
_MASK = b"\xff" * 7 + b"\0" * 9 + b"\xfe\xff\xff\xff"  # any ABI; an executable or a shared object
# If the namespace can't have its own table, `mount` fails and the script stops, so the host's table is never changed.
_REGISTER = """
mount -t binfmt_misc none /proc/sys/fs/binfmt_misc
printf %s "$1" >/proc/sys/fs/binfmt_misc/register
shift
exec env -i "$@"
"""


def launcher(platform: Platform, bwrap: Path) -> Launcher:
    """Return the command prefix that lets a sandbox run programs for `platform`, or () if the host can already run
    them.
    """
    if platform == host_platform():
        return ()
    return _working_launcher(platform, bwrap, _qemu(platform))


def static_qemu(platform: Platform) -> Path:
    """Return the path of a statically linked qemu-user, which can run in a root that lacks the host's libraries."""
    if not (qemu := _qemu(platform)):
        raise _lacks_qemu(platform)
    if _is_dynamically_linked(qemu):
        hint = "use a statically linked qemu, such as the one in the package qemu-user-static"
        raise EnvkilnError(f"{qemu} can't run {platform} programs here", hint=hint)
    return Path(qemu)


def _is_dynamically_linked(program: str) -> bool:
    with open(program, "rb") as stream:
        return bool(loader_segment(stream.fileno()))


def _lacks_qemu(platform: Platform) -> EnvkilnError:
    name = f"qemu-{platform.machine}"
    hint = (
        "install the package qemu-user-static; or, without root, "
        f"set {override_variable(name)} to the path of a statically linked {name}"
    )
    cause = f"running {platform} programs on this host needs qemu-user, which is not installed"
    return EnvkilnError(cause, hint=hint)


def _qemu(platform: Platform) -> str | None:
    name = f"qemu-{platform.machine}"
    found = overriding_program(name) or shutil.which(f"{name}-static") or shutil.which(name)
    return os.path.abspath(found) if found else None


@once_per_call
def _working_launcher(platform: Platform, bwrap: Path, qemu: str | None) -> Launcher:
    if qemu and not _failure(private := _private_table(platform, qemu), platform, bwrap):
        return private
    if not _failure((), platform, bwrap):
        return ()
    if not qemu:
        raise _lacks_qemu(platform)
    hint = (
        "use a statically linked qemu, such as the one in the package qemu-user-static; "
        "before Linux 6.7, an admin must also register it with binfmt_misc, with the flag F"
    )
    raise EnvkilnError(f"{qemu} can't run {platform} programs here ({_failure(private, platform, bwrap)})", hint=hint)


def _private_table(platform: Platform, qemu: str) -> Launcher:
    magic = _ELF_START.pack(_IDENTITY, _EXECUTABLE, _MACHINES[platform].number)
    escaped = ("".join(f"\\x{byte:02x}" for byte in pattern) for pattern in (magic, _MASK))
    # The flag F makes the kernel open qemu now, so images needn't contain it. The flag P preserves argv[0].
    rule = ":".join(["", "envkiln", "M", "", *escaped, qemu, "FP"])
    return ("unshare", "--user", "--map-root-user", "--mount", "sh", "-ec", _REGISTER, "sh", rule)


def _failure(words: Launcher, platform: Platform, bwrap: Path) -> str | None:
    """Run a test program for `platform` in an otherwise empty root. Return the error text, or None if it worked."""
    with tempfile.TemporaryDirectory() as folder:
        (program := Path(folder, "probe")).write_bytes(smallest_program(platform))
        program.chmod(0o755)
        try:
            output_of([*words, bwrap, "--unshare-user", "--ro-bind", program, "/probe", "/probe"])
        except ProgramError as error:
            return error.output or "it crashed"
    return None


def smallest_program(platform: Platform) -> bytes:
    """Return a minimal ELF executable that exits with status 0: a file header, one program header and the code."""
    number, code = _MACHINES[platform]
    address, header, segment = 0x400000, 64, 56
    size = header + segment + len(code)
    return (
        _ELF_START.pack(_IDENTITY, _EXECUTABLE, number)
        + struct.pack("<IQQQIHHH6x", 1, address + header + segment, header, 0, 0, header, segment, 1)
        + struct.pack("<IIQQQQQQ", 1, 0b101, 0, address, address, size, size, 0x10000)
        + code
    )
