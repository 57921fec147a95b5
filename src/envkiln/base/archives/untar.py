"""Lists the entries of a tar file without copying their contents.

`tarfile` is not used because it is several times slower, and holds the GIL that the other layers of a build wait for.
"""

import struct
from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from functools import lru_cache, partial
from typing import Literal, NamedTuple

from envkiln.base.archives.entry import BadArchive, Entry, Span, Stream, Tree, as_bad_archive, inside
from envkiln.base.archives.spool import Spool
from envkiln.base.archives.tape import Tape
from envkiln.base.archives.tar import sum_of
from envkiln.base.limits import ENTRIES_OF_AN_ARCHIVE, LONGEST_PATH, NAMES_OF_AN_ARCHIVE_MB, TooLarge, too_many_entries

_BLOCK = 512
_HEADER = struct.Struct("100s8s8s8s12s12s8sc100s8s80x155s12x")
_END = bytes(_BLOCK)
_POSIX = b"ustar\x0000"
_FILES, _HARD_LINK, _LINK, _FOLDER = b"0\x007", b"1", b"2", b"5"
_WITHOUT_DATA = b"123456"
_PAX, _GLOBAL_PAX, _SPARSE = b"xX", b"g", b"S"
_GNU_NAMES = {b"L": b"path", b"K": b"linkpath"}
_EXTENSIONS = b"xXgLK"
_MOST_EXTENSIONS = 16
_LONGEST_EXTENSION = 1 << 20
_LONGEST_NAMES = NAMES_OF_AN_ARCHIVE_MB * 10**6
_BUFFER = 1 << 17
"""The read size. Each read releases the GIL and must wait to get it back, so one read should fetch many headers."""

_Read = Callable[[int, int], bytes]
_Data = Callable[[int, int], Span | Stream]
"""A function that takes an offset and a size in a tar file, and returns a handle for reading those bytes later."""
Listed = tuple[str, Literal["plain", "hard link", "special"], Entry, bytes]
"""A tar member's raw name, kind, entry and date. For a special file, such as a device, only the size is known."""


class Member(NamedTuple):
    path: str
    entry: Entry
    """The member's entry. A hard link has the same entry object as the file that it links to."""
    date: bytes
    """The modification time, as the raw bytes of the tar header."""

    @property
    def seconds(self) -> int | None:
        with suppress(ValueError):
            return _number(self.date)
        return None


def read_tar(span: Span) -> Tree:
    """Read an uncompressed tar file into a tree, skipping devices and pipes."""
    with open(span.file, "rb", _BUFFER, closefd=not isinstance(span.file, int)) as stream:

        def read(offset: int, size: int) -> bytes:
            stream.seek(span.offset + offset)
            return stream.read(min(size, max(span.size - offset, 0)))

        def data(offset: int, size: int) -> Span:
            if offset + size > span.size:
                raise ValueError("unexpected end of data")
            return Span(span.file, size, span.offset + offset)

        return {member.path: member.entry for member in _members(read, data)}


def stream_tar(tape: Tape) -> Iterator[Member]:
    """Yield the members of a streamed tar file. Read each before requesting the next, since going back is expensive."""
    yield from _members(tape.read, partial(_stream, tape))
    tape.drain()


def pick_from_tar(read: _Read, is_wanted: Callable[[str], bool], spool: Spool) -> Tree:
    """Return the tar members that `is_wanted` accepts, copied to the temporary file `spool`. Others are not read."""

    def chunks(offset: int, size: int) -> Iterator[bytes]:
        return (read(at, min(_BUFFER, offset + size - at)) for at in range(offset, offset + size, _BUFFER))

    tree: Tree = {}
    copies: dict[Entry, Entry] = {}
    for path, entry, _ in _members(read, lambda offset, size: Stream(size, partial(chunks, offset, size))):
        if is_wanted(path):
            if entry.kind == "file" and entry not in copies:
                copies[entry] = entry.holding(spool.add(entry.chunks()))
            tree[path] = copies.get(entry, entry)
    return tree


def list_layer(tape: Tape) -> Iterator[Listed]:
    """Yield the members of a layer's tar stream, accepting whatever a container runtime accepts.

    Names and hard links are not checked and may point anywhere, so never unpack the result.
    """
    with as_bad_archive(ValueError, struct.error):
        position = yield from _headers(tape.read, partial(_stream, tape), is_lenient=True)
    while rest := tape.read(position, _BUFFER):
        if rest.strip(b"\0"):
            raise BadArchive("is damaged (it has data after its end)")
        position += len(rest)


def is_tar_header(start: bytes) -> bool:
    """Return whether these bytes begin with a valid tar header."""
    with suppress(ValueError, struct.error):
        checksum = _HEADER.unpack(header := start[:_BLOCK])[6]
        return sum_of(header) - sum(checksum) + 8 * ord(" ") == _number(checksum)
    return False


def _stream(tape: Tape, offset: int, size: int) -> Stream:
    return Stream(size, partial(tape.chunks, offset, size))


def _members(read: _Read, data: _Data) -> Iterator[Member]:
    earlier: Tree = {}
    with as_bad_archive(ValueError, struct.error):
        for name, kind, entry, date in _headers(read, data):
            if kind == "hard link" and inside(entry.target) not in earlier:
                raise BadArchive(f"has a hard link to a file outside it: {entry.target!r}")
            if kind != "special" and (path := inside(name)):
                earlier[path] = earlier[inside(entry.target)] if kind == "hard link" else entry
                yield Member(path, earlier[path], date)


def _headers(read: _Read, data: _Data, *, is_lenient: bool = False) -> Generator[Listed, None, int]:
    """Yield the members of a tar file, and return the offset of the first byte that was not read."""
    position = entries = extensions = named = 0
    extended: dict[bytes, bytes] = {}
    # Accept a tar file that lacks its end blocks or last padding, as some writers make. An empty layer may be 0 bytes.
    while (header := read(position, _BLOCK)) or extended or not (position or is_lenient):
        if header and _END.startswith(header):
            break
        name, mode, uid, gid, size, date, checksum, kind, target, magic, prefix = _HEADER.unpack(header)
        excess = sum_of(header) - sum(checksum) + 8 * ord(" ") - _number(checksum)
        # Some old writers computed the checksum from signed bytes.
        if excess and not (is_lenient and excess == 256 * sum(byte >> 7 for byte in header)):
            raise ValueError("bad checksum")
        start = _after_sparse_map(read, position, header) if kind == _SPARSE else position + _BLOCK
        length = 0 if kind in _WITHOUT_DATA else int(extended[b"size"]) if b"size" in extended else _number(size)
        position = start + length + -length % _BLOCK
        if length < 0:
            raise ValueError("negative size")
        content = data(start, length)
        if (extensions := extensions + 1 if kind in _EXTENSIONS else 0) > _MOST_EXTENSIONS:
            raise ValueError("too many extended headers in a row")
        if kind in _PAX or kind in _GNU_NAMES:
            text = read(start, min(length, _LONGEST_EXTENSION))
            extended |= _records(text) if kind in _PAX else {_GNU_NAMES[kind]: text}
        elif kind != _GLOBAL_PAX:
            if magic == _POSIX and prefix[0]:
                name = prefix.partition(b"\0")[0] + b"/" + name
            path = _text(extended.get(b"GNU.sparse.name") or extended.get(b"path", name))
            longest = max(len(path), len(extended.get(b"linkpath", b"")))
            entries, named = entries + 1, named + longest
            if entries > ENTRIES_OF_AN_ARCHIVE or named > _LONGEST_NAMES or longest > LONGEST_PATH:
                raise _over_a_limit(entries, longest)
            user = int(extended[b"uid"]) if b"uid" in extended else 0 if is_lenient else _number(uid)
            group = int(extended[b"gid"]) if b"gid" in extended else 0 if is_lenient else _number(gid)
            if kind == _SPARSE or b"GNU.sparse" in b" ".join(extended):
                if not is_lenient:
                    raise BadArchive(f"has a sparse file, which is not supported: {path!r}")
                yield path, "special", Entry("file", 0, data(start, _sparse_size(header, extended))), date
            elif kind == _FOLDER or (kind == b"\0" and path.endswith("/")):
                yield path, "plain", Entry("folder", _number(mode) & 0o7777, b"", "", user, group), date
            elif kind in _FILES:
                yield path, "plain", Entry("file", _number(mode) & 0o7777, content, "", user, group), date
            elif kind in (_LINK, _HARD_LINK):
                entry = Entry("link", 0o777, b"", _text(extended.get(b"linkpath", target)), user, group)
                yield path, "plain" if kind == _LINK else "hard link", entry, date
            else:
                yield path, "special", Entry("file", 0, content), date
            extended = {}
        # The reader of a layer skips most files and wouldn't notice that the last is truncated, so read its last byte.
        if is_lenient and not read(start + length - 1, 1):
            raise BadArchive("is truncated")
    return position + len(header)


def _over_a_limit(entries: int, longest: int) -> TooLarge:
    if longest > LONGEST_PATH:
        cause = f"an archive or a layer has a path of more than {LONGEST_PATH:,} characters"
        return TooLarge(cause, "Linux can't open such a path; shorten it")
    if entries > ENTRIES_OF_AN_ARCHIVE:
        return too_many_entries()
    return TooLarge(f"the file names in an archive or a layer total more than {NAMES_OF_AN_ARCHIVE_MB} MB")


def _after_sparse_map(read: _Read, position: int, header: bytes) -> int:
    """Return the offset of a GNU sparse file's data, skipping the blocks that continue its list of holes."""
    goes_on = header[482]
    while goes_on:
        position += _BLOCK
        goes_on = any(read(position + 504, 1))
    return position + _BLOCK


def _sparse_size(header: bytes, extended: dict[bytes, bytes]) -> int:
    size = extended.get(b"GNU.sparse.realsize") or extended.get(b"GNU.sparse.size")
    return int(size) if size else _number(header[483:495])


def _records(data: bytes) -> dict[bytes, bytes]:
    """Parse PAX records, each of which is `LENGTH KEY=VALUE` and a newline."""
    records, start, end = {}, 0, len(data.rstrip(b"\0"))
    while start < end:
        digits, _, _ = data[start : start + 20].partition(b" ")
        if not len(digits) < (length := int(digits)) <= len(data) - start:
            raise ValueError("bad extended header")
        key, _, value = data[start + len(digits) + 1 : start + length - 1].partition(b"=")
        records[key], start = value, start + length
    return records


@lru_cache(1 << 12)
def _number(field: bytes) -> int:
    """Parse a tar header's number, which is octal, or base 256 if GNU tar found it too large for octal."""
    return int.from_bytes(field[1:]) if field[0] == 0x80 else int(field.partition(b"\0")[0].strip() or b"0", 8)


def _text(field: bytes) -> str:
    return field.partition(b"\0")[0].decode(errors="surrogateescape")
