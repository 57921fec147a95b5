"""The settings that envkiln passes to the supervisor through an in-memory file."""

from typing import NamedTuple

WAS_REFUSED_A_PORT = b'"was-refused-a-port": true\n'
BOUND = b'"bound": "%s as %s %d"\n'
"""The report line for a bound socket: the requested address, the real address and the port."""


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
    """The mounts, as (source, target, is writable). A later mount may be inside an earlier one."""
    host_name: bytes
    uid: int
    gids: tuple[int, ...]
    network: bool
    shows_owners: bool
    links: str
    date: int
    emulator: bytes
    """The path of qemu-user if the root's programs are for another architecture, and otherwise empty."""
    is_confined: bool
    has_own_session: bool
    filter: bytes
    password: int
    info: int
    """The descriptor of the file to which the supervisor reports its status, like bubblewrap's `--info-fd`."""
