"""Checks whether a server in a sandbox accepts connections, from outside the sandbox's network."""

import socket
import subprocess
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address
from pathlib import Path
from typing import NamedTuple

_WAITING = {"tcp": "0A", "udp": "07"}
"""The socket states in /proc/net for a listening TCP socket, and for a bound but unconnected UDP socket."""
# Only a single-threaded process may join a user namespace, so this runs as a separate script. 0xB701 is the ioctl
# NS_GET_USERNS, which returns the user namespace that owns the network.
_CONNECT = """
import ctypes, fcntl, os, socket, sys
network, setns = os.open(f"/proc/{sys.argv[1]}/ns/net", os.O_RDONLY), ctypes.CDLL(None).setns
if setns(fcntl.ioctl(network, 0xB701), 0) or setns(network, 0):
    sys.exit(1)
try:
    socket.create_connection(("127.0.0.1", int(sys.argv[2])), timeout=5).close()
except OSError:
    socket.create_connection(("::1", int(sys.argv[2])), timeout=5).close()
"""


class Listener(NamedTuple):
    port: str
    """The port as an image's config writes it, such as 8000/tcp."""
    address: IPv4Address | IPv6Address
    unaccepted: int
    """The number of connections that the server has not accepted yet."""
    on_the_host: str | None = None
    """The host address that the server really listens on, if the sandbox has no network namespace."""

    @property
    def is_local(self) -> bool:
        return (getattr(self.address, "ipv4_mapped", None) or self.address).is_loopback


def listeners(pid: int) -> Iterator[Listener]:
    """Yield the listening sockets in the network namespace of process `pid`, or nothing if the process has exited."""
    for table in ("tcp", "tcp6", "udp", "udp6"):
        with suppress(OSError):
            for row in Path(f"/proc/{pid}/net/{table}").read_text().splitlines()[1:]:
                _, local, _, state, queues = row.split()[:5]
                if state == _WAITING[protocol := table[:3]]:
                    address, port = local.split(":")
                    words = (int(address[start : start + 8], 16) for start in range(0, len(address), 8))
                    packed = b"".join(word.to_bytes(4, sys.byteorder) for word in words)
                    yield Listener(f"{int(port, 16)}/{protocol}", ip_address(packed), int(queues[9:], 16))


def of_an_imitated_network(found: Iterable[Listener], asked: Mapping[tuple[str, str], str]) -> Iterator[Listener]:
    """Yield the host's listening sockets that belong to a sandbox without a network namespace.

    Its servers really listen on a loopback address. `asked` maps each real (address, port) to the address that the
    server requested, which is the one yielded.
    """
    for one in found:
        if address := asked.get((str(one.address), one.port)):
            yield one._replace(address=ip_address(address), on_the_host=str(one.address))


def connect(pid: int, listener: Listener) -> bool:
    """Open and close a connection to `listener`, and return whether that worked.

    The connection stays in the server's queue until the server accepts it.
    """
    port = listener.port.partition("/")[0]
    if listener.on_the_host:
        with socket.socket() as client:
            client.settimeout(5)
            return not client.connect_ex((listener.on_the_host, int(port)))
    words = [sys.executable, "-I", "-S", "-c", _CONNECT, str(pid), port]
    return not subprocess.run(words, stdin=subprocess.DEVNULL, capture_output=True, check=False).returncode
