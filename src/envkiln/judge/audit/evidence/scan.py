"""Reads a layer once, front to back, and remembers what it found. Nothing in it is unpacked or run."""

import hashlib
import io
import posixpath
import tarfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from typing import IO, Any

import zstandard
from isal import igzip, isal_zlib
from pydantic import ConfigDict, TypeAdapter

from envkiln.base.archives.entry import BadArchive
from envkiln.base.progress import Advance
from envkiln.image import elf
from envkiln.image.binary import CHUNK, Chunks, read_binary
from envkiln.image.oci import Blob
from envkiln.judge.audit.evidence.scanned_file import (
    LARGEST_RECORD,
    ScannedFile,
    parser_for,
    plain_file,
)

Scan = dict[str, ScannedFile]
"""By absolute path, in the layer's order, whiteouts included."""
SCANS = TypeAdapter(Scan, config=ConfigDict(ser_json_bytes="base64", val_json_bytes="base64"))

_DAMAGE: tuple[Any, ...] = (
    EOFError,
    igzip.BadGzipFile,
    isal_zlib.error,
    zstandard.ZstdError,
    tarfile.TarError,
    ValueError,
    OverflowError,
)
_FOLDER = ScannedFile("folder")


def scan_layer(layer: Blob, advance: Advance = lambda _: None) -> Scan:
    """Raises `BadArchive`, also for a layer that is not the one its image names."""
    scan: Scan = {}
    with _opened(layer, advance) as (stream, plain):
        # An empty layer may lack even the closing blocks.
        for member in _members(stream) if stream.peek(1) else ():
            path = _absolute(member.name)
            scan.pop(path, None)
            scan[path] = _described(path, member, stream, layer)
        while chunk := stream.read(CHUNK):
            # tarfile takes a bad header for the end.
            if chunk.strip(b"\0"):
                raise BadArchive(f"is damaged (no tar header after {next(reversed(scan), 'its start')})")
        plain.require_match()
    return scan


def verify_layer(layer: Blob) -> None:
    """For a layer whose scan is cached, when its file is not the one that was scanned."""
    if layer.digest:
        algorithm, _, expected = layer.digest.partition(":")
        digest = hashlib.new(algorithm)
        for chunk in layer.span.chunks():
            digest.update(chunk)
        if digest.hexdigest() != expected:
            raise BadArchive("is damaged (its bytes don't match its digest)")
        return
    with _opened(layer) as (stream, plain):
        while stream.read(CHUNK):
            pass
        plain.require_match()


def _members(stream: "io.BufferedReader[_Plain]") -> Iterator[tarfile.TarInfo]:
    with tarfile.open(fileobj=stream, mode="r:", encoding="utf-8", errors="backslashreplace") as archive:
        while member := archive.next():
            archive.members.clear()  # type: ignore[attr-defined]
            yield member
            # Some writers leave out the last file's padding, which runtimes accept and tarfile does not.
            end = member.offset_data + member.size
            if member.isreg() and not member.issparse() and stream.seek(end) == end and not stream.peek(1):
                return


def _absolute(name: str) -> str:
    return posixpath.normpath("/" + name.lstrip("/"))


def _described(path: str, member: tarfile.TarInfo, stream: IO[bytes], layer: Blob) -> ScannedFile:
    if member.isdir():
        return _FOLDER
    if member.issym():
        return ScannedFile("link", target=member.linkname)
    if member.islnk():
        return ScannedFile("hard link", target=_absolute(member.linkname))
    if not member.isreg() or member.issparse():
        return ScannedFile(size=member.size)

    def again(offset: int) -> Iterator[bytes]:
        with _opened(layer) as (second, _):
            second.seek(member.offset_data + offset)
            yield from _chunks(second, member.size - offset)

    return scan_file(path, member.size, member.mode, _chunks(stream, member.size), again)


def scan_file(path: str, size: int, mode: int, chunks: Iterator[bytes], again: Chunks) -> ScannedFile:
    """It may leave some of `chunks` unread."""
    if path.endswith(".pyc"):
        return ScannedFile(size=size)
    if size <= LARGEST_RECORD and (parse := parser_for(path)):
        return parse(b"".join(chunks))
    first, is_executable = next(chunks, b""), bool(mode & 0o111)
    if not first.startswith(elf.MAGIC):
        return plain_file(path, size, first, is_executable=is_executable)
    try:
        binary = read_binary(lambda offset: again(offset) if offset else chain([first], chunks), size)
    except elf.BadElf as error:
        return ScannedFile(size=size, is_executable=is_executable, damage=str(error))
    return ScannedFile(size=size, is_executable=is_executable, binary=binary)


def _chunks(stream: IO[bytes], size: int) -> Iterator[bytes]:
    return (_exactly(stream, min(CHUNK, size - start)) for start in range(0, size, CHUNK))


def _exactly(stream: IO[bytes], size: int) -> bytes:
    if len(data := stream.read(size)) < size:
        raise BadArchive("is cut short")
    return data


@contextmanager
def _opened(layer: Blob, advance: Advance = lambda _: None) -> Iterator[tuple["io.BufferedReader[_Plain]", "_Plain"]]:
    """The compression is told from the bytes, as runtimes do: archives name no media type."""
    packed = io.BufferedReader(_Packed(layer.span.chunks(), advance), CHUNK)
    source: Any = packed
    if (start := packed.peek(4)).startswith(b"\x1f\x8b"):
        source = igzip.IGzipFile(fileobj=packed, mode="rb")  # type: ignore[no-untyped-call]
    elif start.startswith(b"\x28\xb5\x2f\xfd"):
        source = zstandard.ZstdDecompressor().stream_reader(packed, read_across_frames=True)
    try:
        with io.BufferedReader(plain := _Plain(source, layer.diff_id), CHUNK) as stream:
            yield stream, plain
    except _DAMAGE as error:
        raise BadArchive(f"is damaged ({error})") from None


class _Packed(io.RawIOBase):
    def __init__(self, chunks: Iterator[bytes], advance: Advance) -> None:
        self._chunks, self._advance = chunks, advance
        self._left = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not self._left:
            self._left = memoryview(next(self._chunks, b""))
            self._advance(len(self._left))
        size = min(len(buffer), len(self._left))
        buffer[:size], self._left = self._left[:size], self._left[size:]
        return size


class _Plain(io.RawIOBase):
    """A tar stream that is hashed as it passes, and seeks by reading on."""

    def __init__(self, source: Any, diff_id: str) -> None:
        algorithm, _, self._expected = diff_id.partition(":")
        self._source, self._digest, self._position = source, hashlib.new(algorithm), 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        size = int(self._source.readinto(buffer))
        self._digest.update(memoryview(buffer)[:size])
        self._position += size
        return size

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        target = offset if whence == io.SEEK_SET else self._position + offset
        if target < self._position:
            raise BadArchive("is damaged (an entry has a negative size)")
        while self._position < target and self.read(min(CHUNK, target - self._position)):
            pass
        return self._position

    def require_match(self) -> None:
        if self._digest.hexdigest() != self._expected:
            raise BadArchive("is damaged (its content doesn't match the digest in the image's configuration)")
