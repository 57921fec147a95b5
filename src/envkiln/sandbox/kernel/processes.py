"""Reads the process tree from /proc."""

import os


def status_fields(pid: int) -> list[bytes]:
    """Return the fields of /proc/PID/stat, starting at the state. Return [] if the process no longer exists."""
    try:
        with open(b"/proc/%d/stat" % pid, "rb") as stream:
            return stream.read().rpartition(b")")[2].split()
    except OSError:
        return []


def process_field(pid: int, name: bytes) -> bytes:
    """Return the value of a line in /proc/PID/status."""
    file = os.open(b"/proc/%d/status" % pid, os.O_RDONLY)
    try:
        return os.read(file, 1 << 16).partition(b"\n%s:\t" % name)[2].partition(b"\n")[0]
    finally:
        os.close(file)


def parent_of(pid: int) -> int:
    return int(fields[1]) if (fields := status_fields(pid)) else 0


def descends(pid: int, ancestor: int) -> bool:
    while pid > 1:
        if (pid := parent_of(pid)) == ancestor:
            return True
    return False


def descendants(ancestor: int) -> list[int]:
    children: dict[int, list[int]] = {}
    for pid in map(int, filter(str.isdecimal, os.listdir("/proc"))):
        children.setdefault(parent_of(pid), []).append(pid)
    found = children.pop(ancestor, [])
    for pid in found:
        found += children.pop(pid, ())
    return found
