"""Reads which processes descend from which, in /proc."""

import os


def status_fields(pid: int) -> list[bytes]:
    """Return the fields of /proc/PID/stat from the state on. There are none once the process has gone."""
    try:
        with open(b"/proc/%d/stat" % pid, "rb") as stream:
            return stream.read().rpartition(b")")[2].split()
    except OSError:
        return []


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
