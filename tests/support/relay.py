"""A connection to a server that stalls, so that a client can be killed at a known point of an upload."""

import socket
import socketserver
import threading
from contextlib import contextmanager, suppress


class Relay(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, upstream):
        super().__init__(("127.0.0.1", 0), _Connection)
        self.upstream = upstream
        self.address = f"127.0.0.1:{self.server_address[1]}"
        self.allowance = float("inf")
        """How many more bytes reach the server. Others are dropped."""
        self.stalled = threading.Event()


class _Connection(socketserver.BaseRequestHandler):
    def handle(self):
        host, port = self.server.upstream.split(":")
        with socket.create_connection((host, int(port))) as server, suppress(OSError):
            threading.Thread(target=self._answer, args=[server], daemon=True).start()
            is_cut = False
            while data := self.request.recv(1 << 16):
                if not is_cut:
                    self.server.allowance -= len(data)
                if is_cut := is_cut or self.server.allowance < 0:
                    self.server.stalled.set()
                else:
                    server.sendall(data)
            server.shutdown(socket.SHUT_RDWR)

    def _answer(self, server):
        with suppress(OSError):
            while data := server.recv(1 << 16):
                self.request.sendall(data)
            self.request.shutdown(socket.SHUT_RDWR)


@contextmanager
def relay_to(address):
    with Relay(address) as relay:
        threading.Thread(target=relay.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield relay
        finally:
            relay.shutdown()
