"""Lets a sandbox's processes reach each other's sockets, but not those of the surrounding job.

The supervisor binds or connects a socket of its own, and then substitutes it for the caller's. Until then, the caller's
Unix socket is a dummy that can't be connected, so changing an address after the supervisor has read it achieves
nothing.

With the network off, only TCP over IPv4 works. Whatever address a server requests, it is bound to a random loopback
address chosen for this sandbox, and clients can reach only such servers.
"""

import _socket
import errno
import os
import struct
from _socket import AF_INET, AF_INET6, AF_NETLINK, AF_UNIX, SOCK_DGRAM, SOCK_SEQPACKET, SOCK_STREAM, SOL_SOCKET

from envkiln.sandbox.kernel.notifications import failure
from envkiln.sandbox.owners.caller import Name
from envkiln.sandbox.translation.guest import ANSWERED, Guest
from envkiln.sandbox.translation.settings import BOUND, WAS_REFUSED_A_PORT, Supervision
from envkiln.sandbox.translation.writing import WritingCalls

_KIND, _LONGEST_ADDRESS, _BACKLOG, _SECONDS_TO_CONNECT = 0xF, 128, 4096, 2
_MOST_UNUSED = 200
_LISTENS = b"0A"
_LOCALHOST = struct.pack("H2x4B8x", AF_INET, 127, 0, 0, 1)


class Sockets:
    def __init__(self, settings: Supervision, writing: WritingCalls) -> None:
        self._settings, self._writing = settings, writing
        self._token = os.urandom(8)
        self._loopback = bytes([127, self._token[0] | 1, self._token[1], self._token[2] & 0x7F | 1])
        self._made: dict[int, tuple[int, int]] = {}
        """A map from each socket's inode to the family and type that the caller requested."""
        self._names: dict[int, bytes] = {}
        self._unused: dict[int, _socket.socket] = {}
        """TCP sockets that are not yet bound or connected. Reusing them preserves the caller's socket options."""

    def make(self, guest: Guest) -> int | None:
        family, flags, protocol = (argument & 0xFFFFFFFF for argument in guest.arguments[:3])
        kind = flags & _KIND
        if self._settings.network and family in (AF_INET, AF_INET6, AF_NETLINK):
            return None
        if family == AF_INET and kind == SOCK_STREAM and protocol in (0, _socket.IPPROTO_TCP):
            made = self._tcp()
            self._unused[os.fstat(made.fileno()).st_ino] = _socket.socket(fileno=os.dup(made.fileno()))
            if len(self._unused) > _MOST_UNUSED:
                self._unused.pop(next(iter(self._unused))).close()
        elif family == AF_UNIX or (family == AF_INET and kind == SOCK_DGRAM):
            made, other_end = _socket.socketpair(AF_UNIX, SOCK_STREAM if kind == SOCK_STREAM else SOCK_SEQPACKET)
            other_end.close()
        elif family == AF_NETLINK and protocol == _socket.NETLINK_ROUTE:
            # Programs list the network interfaces through this kind of socket.
            (made := _socket.socket(family, kind, protocol)).bind((0, 0))
        else:
            raise failure(errno.EAFNOSUPPORT)
        file = self._ready(guest, made, flags, (family, kind))
        guest.queue.answer_with(guest.waiting, file, closes_on_exec=bool(flags & os.O_CLOEXEC))
        return ANSWERED

    def make_pair(self, guest: Guest) -> int | None:
        family, flags = (argument & 0xFFFFFFFF for argument in guest.arguments[:2])
        if family != AF_UNIX:
            raise failure(errno.EOPNOTSUPP)
        if flags & _KIND in (SOCK_STREAM, SOCK_SEQPACKET):
            return None
        # A datagram socket could send to any address, so use SOCK_SEQPACKET, which also keeps message boundaries.
        ends = (self._ready(guest, end, flags, (0, 0)) for end in _socket.socketpair(AF_UNIX, SOCK_SEQPACKET))
        numbers = [guest.queue.give(guest.waiting, end, closes_on_exec=bool(flags & os.O_CLOEXEC)) for end in ends]
        guest.write(guest.arguments[3], struct.pack("ii", *numbers))
        return 0

    def bind(self, guest: Guest) -> int | None:
        (family, kind), address = self._asked(guest)
        if family == AF_UNIX:
            made = self._unix(kind)
            self._bind_unix(guest, made, address[2:])
            # Listen straight away, because a listening socket can't be used to connect elsewhere.
            made.listen(_BACKLOG)
            self._names[os.fstat(made.fileno()).st_ino] = address
        elif self._settings.network:
            return None
        elif family == AF_NETLINK:
            return 0
        else:
            made = self._bound_tcp(guest, (family, kind), address)
        return self._replace(guest, made, self._flags(guest), (family, kind))

    def connect(self, guest: Guest) -> int | None:
        (family, kind), address = self._asked(guest)
        port, unused = int.from_bytes(address[2:4], "big"), self._unused.pop(self._inode(guest), None)
        flags = self._flags(guest)
        if family == AF_UNIX:
            (made := self._unix(kind)).settimeout(0)
            made.connect(self._unix_address(guest, address[2:]))
        elif self._settings.network:
            return None
        elif (family, kind) == (AF_INET, SOCK_STREAM) and self._listens_on(port):
            (made := unused or self._tcp()).settimeout(_SECONDS_TO_CONNECT)
            made.connect((_socket.inet_ntoa(self._loopback), port))
        elif address[4:5] not in (b"\x7f", b"\0"):
            raise failure(errno.ENETUNREACH)
        elif kind == SOCK_DGRAM:
            # Pretend to connect, although nothing can be sent. glibc does this to test IPv4, and would otherwise prefer
            # IPv6.
            self._names[self._inode(guest)] = _LOCALHOST
            return 0
        else:
            raise failure(errno.ECONNREFUSED)
        return self._replace(guest, made, flags, (family, kind))

    def name(self, guest: Guest) -> int | None:
        if not (address := self._names.get(self._inode(guest))):
            return None
        room = int.from_bytes(guest.read(guest.arguments[2], 4), "little")
        guest.write(guest.arguments[1], (address + b"\0")[:room])
        guest.write(guest.arguments[2], struct.pack("I", len(address)))
        return 0

    def _asked(self, guest: Guest) -> tuple[tuple[int, int], bytes]:
        address = guest.read(guest.arguments[1], min(guest.arguments[2] & 0xFFFFFFFF, _LONGEST_ADDRESS))
        return self._made.get(self._inode(guest), (0, 0)), address

    @staticmethod
    def _inode(guest: Guest) -> int:
        return os.stat(b"/proc/%d/fd/%d" % (guest.pid, guest.arguments[0] & 0xFFFFFFFF)).st_ino

    @staticmethod
    def _unix(kind: int) -> _socket.socket:
        if kind not in (SOCK_STREAM, SOCK_SEQPACKET):
            raise failure(errno.ECONNREFUSED)
        return _socket.socket(AF_UNIX, kind)

    @staticmethod
    def _tcp() -> _socket.socket:
        made = _socket.socket(AF_INET, SOCK_STREAM)
        # Bind to the loopback device, or a bare `listen` would open a port to the pod's network.
        made.setsockopt(SOL_SOCKET, _socket.SO_BINDTODEVICE, b"lo")
        made.setsockopt(SOL_SOCKET, _socket.SO_REUSEADDR, 1)
        made.setsockopt(_socket.IPPROTO_TCP, _socket.TCP_NODELAY, 1)
        return made

    def _bound_tcp(self, guest: Guest, asked: tuple[int, int], address: bytes) -> _socket.socket:
        made, ours = self._unused.pop(self._inode(guest), None) or self._tcp(), _socket.inet_ntoa(self._loopback)
        try:
            if asked != (AF_INET, SOCK_STREAM):
                raise failure(errno.EADDRNOTAVAIL)
            made.bind((ours, int.from_bytes(address[2:4], "big")))
        except OSError:
            os.write(self._settings.info, WAS_REFUSED_A_PORT)
            raise
        # Let the server see the real address. Gloo compares it with an accepted connection's address, which we can't
        # hide.
        port, wanted = made.getsockname()[1], address[4:8]
        os.write(self._settings.info, BOUND % (_socket.inet_ntoa(wanted).encode(), ours.encode(), port))
        return made

    def _bind_unix(self, guest: Guest, made: _socket.socket, name: bytes) -> None:
        if not name.partition(b"\0")[0]:
            made.bind(self._unix_address(guest, name or os.urandom(8)))
            return
        place = guest.entry(Name(guest.working_folder(), name.partition(b"\0")[0]))
        if place.status_if_any():
            raise failure(errno.EADDRINUSE)
        folder, _, last = (host := self._writing.new(place)).rpartition(b"/")
        # The host path may be too long for a socket address, so go through the folder's descriptor.
        made.bind(b"/proc/self/fd/%d/%s" % (guest.keep(os.open(folder, os.O_PATH)), last))
        os.chmod(host, guest.masked(0o777))

    def _unix_address(self, guest: Guest, name: bytes) -> bytes:
        if path := name.partition(b"\0")[0]:
            return b"/proc/self/fd/%d" % guest.hold(guest.place(Name(guest.working_folder(), path)))
        return b"\0%s%x" % (self._token.hex().encode(), hash(name))

    def _listens_on(self, port: int) -> bool:
        """Return whether a server of this sandbox listens on `port`, and nothing on the host does so on 0.0.0.0 or ::.

        Such a server outside the sandbox would receive the connection if ours exited at that moment.
        """
        addresses = set()
        for path in filter(os.path.exists, ("/proc/self/net/tcp", "/proc/self/net/tcp6")):
            with open(path, "rb") as table:
                listening = (fields[1] for row in table if (fields := row.split())[3] == _LISTENS)
                addresses |= {int(one[:-5], 16) for one in listening if one.endswith(b":%04X" % port)}
        return int.from_bytes(self._loopback, "little") in addresses and 0 not in addresses

    def _ready(self, guest: Guest, made: _socket.socket, flags: int, asked: tuple[int, int]) -> int:
        os.set_blocking(file := guest.keep(made.detach()), not flags & os.O_NONBLOCK)
        self._made[os.fstat(file).st_ino] = asked
        return file

    @staticmethod
    def _flags(guest: Guest) -> int:
        with open(b"/proc/%d/fdinfo/%d" % (guest.pid, guest.arguments[0] & 0xFFFFFFFF), "rb") as about:
            return int(about.read().partition(b"flags:")[2].split()[0], 8)

    def _replace(self, guest: Guest, made: _socket.socket, flags: int, asked: tuple[int, int]) -> int:
        file, number = self._ready(guest, made, flags, asked), guest.arguments[0] & 0xFFFFFFFF
        guest.queue.give(guest.waiting, file, closes_on_exec=bool(flags & os.O_CLOEXEC), number=number)
        return 0
