"""Writes a tree as a POSIX tar stream whose bytes depend only on the tree.

`tarfile` is not used because its headers have changed between Python versions.
"""

import struct
import zlib
from collections.abc import Callable, Iterable, Iterator

from envkiln.base.archives.entry import EPOCH, Entry, Span, Tree

_BLOCK = 512
TAR_END = bytes(2 * _BLOCK)
_HEADER = struct.Struct("100s8s8s8s12s12s8sc100s8s247x")
_TYPES = {"file": b"0", "link": b"2", "folder": b"5"}
_HARD_LINK, _PAX = b"1", b"x"
_DATE = b"%011o" % EPOCH
_LONGEST_NAME = 100
_LARGEST = {"size": 8**11 - 1, "uid": 8**7 - 1, "gid": 8**7 - 1}


def tar_chunks(tree: Tree, read: Callable[[Entry], Iterable[bytes]] = Entry.chunks) -> Iterator[bytes]:
    for path, entry, first in in_tar_order(tree):
        if first != path:
            yield hard_link_header(path, entry, first)
            continue
        yield header_of(path, entry)
        yield from read(entry)
        yield padding_after(entry)
    yield TAR_END


def in_tar_order(tree: Tree) -> Iterator[tuple[str, Entry, str]]:
    """Yield (path, entry, first path of the same file) in tar order. If the paths differ, the entry is a hard link."""
    written: dict[Entry, str] = {}
    for path in sorted(tree, key=lambda path: path.replace("/", "\0")):
        entry = tree[path]
        yield path, entry, written.setdefault(entry, path) if entry.size and isinstance(entry.data, Span) else path


def header_of(path: str, entry: Entry) -> bytes:
    name = f"{path}/" if entry.kind == "folder" else path
    return _headers(name, _TYPES[entry.kind], entry, entry.size, entry.target)


def hard_link_header(path: str, entry: Entry, first: str) -> bytes:
    return _headers(path, _HARD_LINK, entry, 0, first)


def padding_after(entry: Entry) -> bytes:
    return bytes(-entry.size % _BLOCK)


def sum_of(header: bytes) -> int:
    """Return the sum of a header's bytes. For ASCII, the low half of Adler-32 gives that sum ten times as fast."""
    return zlib.adler32(header, 0) & 0xFFFF if header.isascii() else sum(header)


def _headers(path: str, kind: bytes, entry: Entry, size: int, target: str) -> bytes:
    name = path.encode(errors="surrogateescape")
    if len(name) <= _LONGEST_NAME and size <= _LARGEST["size"] and not (target or entry.uid or entry.gid):
        return _header(name, kind, entry.mode, b"", size)
    texts = {"path": name, "linkpath": target.encode(errors="surrogateescape")}
    numbers = {"size": size, "uid": entry.uid, "gid": entry.gid}
    extended = {key: text for key, text in texts.items() if len(text) > _LONGEST_NAME}
    for key, number in numbers.items():
        if number > _LARGEST[key]:
            extended[key], numbers[key] = b"%d" % number, 0
    header = _header(texts["path"], kind, entry.mode, texts["linkpath"], **numbers)
    if not extended:
        return header
    records = b"".join(_pax_record(key.encode(), value) for key, value in extended.items())
    return _header(b"././@PaxHeader", _PAX, 0, b"", len(records)) + records + bytes(-len(records) % _BLOCK) + header


def _header(name: bytes, kind: bytes, mode: int, target: bytes, size: int, uid: int = 0, gid: int = 0) -> bytes:
    numbers = (b"%07o" % mode, b"%07o" % uid, b"%07o" % gid, b"%011o" % size, _DATE)
    header = _HEADER.pack(name, *numbers, b" " * 8, kind, target, b"ustar\x0000")
    return b"%s%06o\0 %s" % (header[:148], sum_of(header), header[156:])


def _pax_record(key: bytes, value: bytes) -> bytes:
    """Encode a PAX record. It starts with its total length, which includes the digits of the length itself."""
    body = b" %s=%s\n" % (key, value)
    length = len(body) + len(str(len(body) + len(str(len(body)))))
    return b"%d%s" % (length, body)
