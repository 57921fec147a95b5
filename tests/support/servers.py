"""Servers that a test starts on loopback, and ends."""

import os
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager

_PATIENCE_SECONDS = 120


def program(name):
    return shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin:/sbin")


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return f"127.0.0.1:{server.getsockname()[1]}"


def is_listening(address):
    host, port = address.split(":")
    with socket.socket() as client:
        return client.connect_ex((host, int(port))) == 0


@contextmanager
def serving(command, log, is_ready, **options):
    with log.open("wb") as output:
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, **options)
    try:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not is_ready():
            assert process.poll() is None and time.monotonic() < deadline, f"{command[0]}:\n{log.read_text()}"
            time.sleep(0.02)
        yield process
    finally:
        process.terminate()
        process.wait()
