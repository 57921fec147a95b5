"""What the supervisor is told, through a file in memory."""

from typing import NamedTuple

WAS_REFUSED_A_PORT = b'"was-refused-a-port": true\n'
BOUND = b'"bound": "%s as %s %d"\n'
"""The address that a server asked for, the one that it got, and its port."""


class Supervision(NamedTuple):
    command: list[bytes]
    env: dict[bytes, bytes]
    workdir: bytes
    root: bytes
    changes: bytes
    keeps_changes: bool
    private: bytes
    """An empty folder for the supervisor's own files."""
    mounts: list[tuple[bytes, bytes, bool]]
    """Each has its source, its target and whether it is writable. A later one may lie inside an earlier one."""
    host_name: bytes
    uid: int
    gids: tuple[int, ...]
    network: bool
    shows_owners: bool
    links: str
    date: int
    emulator: bytes
    """qemu-user, if the root's programs are for another processor."""
    is_confined: bool
    has_own_session: bool
    filter: bytes
    password: int
    info: int
    """The descriptor of a file in which the supervisor reports, as bubblewrap does."""
