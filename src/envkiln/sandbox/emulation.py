"""Runs another architecture's programs with qemu-user, with no root and no change to the host.

Since Linux 6.7 a user namespace can have a binfmt_misc table of its own, which the namespaces inside it
inherit. So the sandbox starts inside one more namespace, whose table ends with it.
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
"""The words that go before a command."""


class _Machine(NamedTuple):
    number: int
    """ELF's e_machine."""
    exit_code: bytes
    """The instructions of `exit(0)`."""


_MACHINES = {
    AMD64: _Machine(62, bytes.fromhex("31ff b83c000000 0f05")),  # xor edi, edi; mov eax, 60; syscall
    ARM64: _Machine(183, bytes.fromhex("000080d2 a80b80d2 010000d4")),  # mov x0, 0; mov x8, 93; svc 0
}
_ELF_START = struct.Struct("<16sHH")
_IDENTITY = b"\x7fELF\x02\x01\x01"  # 64 bits, little-endian
_EXECUTABLE = 2
_MASK = b"\xff" * 7 + b"\0" * 9 + b"\xfe\xff\xff\xff"  # any ABI; an executable or a shared object
# `mount` fails where the table would be the host's, and so that one is never written to.
_REGISTER = """
mount -t binfmt_misc none /proc/sys/fs/binfmt_misc
printf %s "$1" >/proc/sys/fs/binfmt_misc/register
shift
exec env -i "$@"
"""


def launcher(platform: Platform, bwrap: Path) -> Launcher:
    """What lets a sandbox run this platform's programs. It is empty where the host can by itself."""
    if platform == host_platform():
        return ()
    return _working_launcher(platform, bwrap, _qemu(platform))


def static_qemu(platform: Platform) -> Path:
    """Return the emulator for a sandbox that starts it itself, inside a root that has none of the host's libraries."""
    if not (qemu := _qemu(platform)):
        raise _lacks_qemu(platform)
    if _names_a_loader(qemu):
        hint = "it must be statically linked, as the package qemu-user-static's is"
        raise EnvkilnError(f"{qemu} can't run {platform} programs here", hint=hint)
    return Path(qemu)


def _names_a_loader(program: str) -> bool:
    with open(program, "rb") as stream:
        return bool(loader_segment(stream.fileno()))


def _lacks_qemu(platform: Platform) -> EnvkilnError:
    name = f"qemu-{platform.machine}"
    hint = (
        "install the package qemu-user-static; or, without root, "
        f"name a statically linked {name} in {override_variable(name)}"
    )
    return EnvkilnError(f"running {platform} programs on this host needs qemu-user, which it lacks", hint=hint)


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
        "it must be statically linked, as the package qemu-user-static's is; "
        "before Linux 6.7, an admin must also register it with binfmt_misc, with the flag F"
    )
    raise EnvkilnError(f"{qemu} can't run {platform} programs here ({_failure(private, platform, bwrap)})", hint=hint)


def _private_table(platform: Platform, qemu: str) -> Launcher:
    magic = _ELF_START.pack(_IDENTITY, _EXECUTABLE, _MACHINES[platform].number)
    escaped = ("".join(f"\\x{byte:02x}" for byte in pattern) for pattern in (magic, _MASK))
    # F opens qemu now, so that no image has to hold it. P keeps argv[0].
    rule = ":".join(["", "envkiln", "M", "", *escaped, qemu, "FP"])
    return ("unshare", "--user", "--map-root-user", "--mount", "sh", "-ec", _REGISTER, "sh", rule)


def _failure(words: Launcher, platform: Platform, bwrap: Path) -> str | None:
    """Why a program of the platform does not run in a root that holds nothing else."""
    with tempfile.TemporaryDirectory() as folder:
        (program := Path(folder, "probe")).write_bytes(smallest_program(platform))
        program.chmod(0o755)
        try:
            output_of([*words, bwrap, "--unshare-user", "--ro-bind", program, "/probe", "/probe"])
        except ProgramError as error:
            return error.output or "it crashed"
    return None


def smallest_program(platform: Platform) -> bytes:
    """An ELF file that exits with 0: its header, one segment's header, and the code."""
    number, code = _MACHINES[platform]
    address, header, segment = 0x400000, 64, 56
    size = header + segment + len(code)
    return (
        _ELF_START.pack(_IDENTITY, _EXECUTABLE, number)
        + struct.pack("<IQQQIHHH6x", 1, address + header + segment, header, 0, 0, header, segment, 1)
        + struct.pack("<IIQQQQQQ", 1, 0b101, 0, address, address, size, size, 0x10000)
        + code
    )
