"""Runs as `sitecustomize` in an image's Python (3.6 or later), and records at exit which bytes of files were read."""

import atexit
import os
import sys

_PAGE = os.sysconf("SC_PAGE_SIZE")
_WHOLE = 1 << 62
_opened: "set[str]" = set()


def _watch(event: str, arguments: "tuple[object, ...]") -> None:
    if event == "open" and isinstance(arguments[0], str):
        _opened.add(arguments[0])


def _touched_pages() -> "list[tuple[str, int, int]]":
    import re

    found = []
    with open("/proc/self/maps") as maps, open("/proc/self/pagemap", "rb", buffering=0) as pagemap:
        for fields in [line.rstrip("\n").split(None, 5) for line in maps]:
            if len(fields) == 6 and fields[5].startswith("/"):
                low, high = (int(address, 16) // _PAGE for address in fields[0].split("-"))
                offset = int(fields[2], 16)
                # Each page has eight bytes, of which the highest bit says that it is in memory.
                present = os.pread(pagemap.fileno(), (high - low) * 8, low * 8)[7::8]
                for run in re.finditer(b"[\x80-\xff]+", present):
                    found.append((fields[5], offset + run.start() * _PAGE, offset + run.end() * _PAGE))
    return found


def _note_reads() -> None:
    import json

    modules = [getattr(module, "__dict__", {}) for module in list(sys.modules.values())]
    whole = _opened.union(path for path in (one.get("__cached__") for one in modules) if isinstance(path, str))
    with open(os.path.join(os.path.dirname(__file__), "reads"), "a") as notes:
        notes.write(json.dumps([(path, 0, _WHOLE) for path in whole] + _touched_pages()) + "\n")


atexit.register(_note_reads)
if hasattr(sys, "addaudithook"):
    sys.addaudithook(_watch)
