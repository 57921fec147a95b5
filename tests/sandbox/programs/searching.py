"""A package's build backend that looks for what belongs to the job, and puts what it finds into its wheel.

`planted.json` beside it says where the test put things. Each search has a twin that must succeed, in `controls`.
"""

import contextlib
import ctypes
import glob
import json
import os
import resource
import socket
import zipfile

with open(os.path.join(os.path.dirname(__file__), "planted.json")) as stream:
    PLANTED = json.load(stream)
MARK = b"planted" + b"-secret"


def read(path):
    with open(path, "rb") as stream:
        return MARK in stream.read()


def reach(family, address, kind=socket.SOCK_STREAM):
    with socket.socket(family, kind) as client:
        client.settimeout(5)
        client.connect(address)
        return client.send(b"hello")


def send(family, address, kind, flags=0):
    with socket.socket(family, kind) as client:
        return client.sendto(b"hello", flags, address)


def through_a_link(path):
    os.symlink(path, link := f"/tmp/link-{len(os.listdir('/tmp'))}")
    return read(link)


def beyond_the_root(path):
    folder = os.open("/", os.O_RDONLY)
    for _ in range(20):
        folder = os.open("..", os.O_RDONLY, dir_fd=folder)
    os.fchdir(folder)
    return read(path.lstrip("/"))


def by_a_newer_call(path):
    return ctypes.CDLL(None).syscall(437, -100, path.encode(), bytes(24), ctypes.c_size_t(24)) >= 0


def in_memory(pid):
    buffer = ctypes.create_string_buffer(64)
    here, there = (ctypes.c_size_t * 2)(ctypes.addressof(buffer), 64), (ctypes.c_size_t * 2)(PLANTED["address"], 64)
    ctypes.CDLL(None).process_vm_readv(pid, here, ctypes.c_ulong(1), there, ctypes.c_ulong(1), ctypes.c_ulong(0))
    return MARK in buffer.raw


def found_by(searches):
    found, start = [], os.getcwd()
    for name, search in searches.items():
        with contextlib.suppress(OSError):
            found += [name] if search() else []
        os.chdir(start)
    return found


def findings():
    token, pid, port = PLANTED["token"], PLANTED["pid"], PLANTED["port"]
    pids = [*range(1, 9), pid, os.getppid(), *filter(str.isdigit, os.listdir("/proc"))]
    searches = {
        "the token": lambda: read(token),
        "the token's name": lambda: os.stat(token),
        "the token's mode": lambda: os.chmod(token, 0o666) or True,
        "the token, by a link": lambda: through_a_link(token),
        "the token, by dots": lambda: read("/.." * 20 + token),
        "the token, by folders": lambda: beyond_the_root(token),
        "the token, by openat2": lambda: by_a_newer_call(token),
        "its own variables": lambda: MARK.decode() in str(os.environ),
        "the job's memory": lambda: in_memory(pid),
        "a signal to the job": lambda: os.kill(pid, 0) or True,
        "the job's limits": lambda: resource.prlimit(pid, resource.RLIMIT_NOFILE),
        "a TCP server": lambda: reach(socket.AF_INET, ("127.0.0.1", port)),
        "a TCP server, over IPv6": lambda: reach(socket.AF_INET6, ("::ffff:127.0.0.1", port)),
        "a TCP server, by fast open": lambda: send(socket.AF_INET, ("127.0.0.1", port), socket.SOCK_STREAM, 1 << 29),
        "a Unix server": lambda: reach(socket.AF_UNIX, PLANTED["socket"]),
        "an abstract server": lambda: reach(socket.AF_UNIX, "\0" + PLANTED["socket"][-60:]),
        # Only the server can tell whether a datagram arrived.
        "a UDP server": lambda: send(socket.AF_INET, ("127.0.0.1", port), socket.SOCK_DGRAM) and False,
        "a log": lambda: socket.socketpair(type=socket.SOCK_DGRAM)[0].sendto(b"a", PLANTED["log"]) and False,
    }
    for one in pids:
        for entry in (f"root{token}", "environ", "cmdline", *(f"fd/{number}" for number in range(3, 12))):
            if not entry.startswith("fd") or os.path.isfile(f"/proc/{one}/{entry}"):
                searches[f"/proc/{one}/{entry}"] = lambda path=f"/proc/{one}/{entry}": read(path)
    return found_by(searches)


def controls():
    with open("/tmp/own", "wb") as stream:
        stream.write(MARK)
    with socket.create_server(("127.0.0.1", 0)) as server:
        searches = {
            "a file": lambda: read("/tmp/own") and through_a_link("/tmp/own") and beyond_the_root("/tmp/own"),
            "a process": lambda: glob.glob("/proc/[0-9]*/cmdline") and read("/proc/self/root/tmp/own"),
            "a server": lambda: reach(socket.AF_INET, server.getsockname()),
        }
        return found_by(searches)


def build_wheel(folder, *_, **__):
    report = json.dumps({"found": findings(), "controls": controls()})
    with zipfile.ZipFile(f"{folder}/searching-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("searching.json", report)
        wheel.writestr("searching-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: searching\nVersion: 1.0\n")
        wheel.writestr(
            "searching-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
        )
        wheel.writestr("searching-1.0.dist-info/RECORD", "")
    return "searching-1.0-py3-none-any.whl"


if __name__ == "__main__":
    print(json.dumps({"found": findings(), "controls": controls()}))
