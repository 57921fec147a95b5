"""Reads a layer as a stream, and records facts about each file. It unpacks nothing to disk, and runs nothing."""

import io
import posixpath
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice

from pydantic import ConfigDict, TypeAdapter

from envkiln.base.archives.decompress import decompressed
from envkiln.base.archives.entry import Entry
from envkiln.base.archives.hashing import checked
from envkiln.base.archives.spool import ChunkFile, blocks
from envkiln.base.archives.tape import Tape
from envkiln.base.archives.untar import list_layer
from envkiln.base.progress import Advance
from envkiln.image import elf
from envkiln.image.binary import CHUNK, read_binary
from envkiln.image.oci import Blob
from envkiln.judge.audit.evidence.scanned_file import LARGEST_RECORD, ScannedFile, parser_for, plain_file
from envkiln.judge.secrets.detector import secrets_in_file

Scan = dict[str, ScannedFile]
"""A layer's files by absolute path, in the layer's order, including whiteouts."""
SCANS = TypeAdapter(Scan, config=ConfigDict(ser_json_bytes="base64", val_json_bytes="base64"))

_COMPRESSIONS = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd"}
_FOLDER = ScannedFile("folder")


def scan_layer(layer: Blob, advance: Advance = lambda _: None) -> Scan:
    """Return the facts about each file in a layer.

    Raise `BadArchive` if the layer is damaged or doesn't match its digest.
    """
    scan: Scan = {}
    # A large library may make us read the layer a second time. Report progress only for the first pass.
    advances = iter([advance])
    for name, kind, entry, _ in list_layer(Tape(lambda: _tar_chunks(layer, next(advances, None)))):
        scan.pop(path := absolute(name), None)
        if kind == "plain":
            scan[path] = scan_entry(path, entry, entry.chunks())
        else:
            scan[path] = hard_link_to(entry.target) if kind == "hard link" else ScannedFile(size=entry.size)
    return scan


def verify_layer(layer: Blob) -> None:
    """Raise `BadArchive` if a layer doesn't match its digest.

    A cached scan may come from another copy of the layer, so it doesn't prove that this file is intact.
    """
    problem = "is damaged (its bytes don't match its digest)"
    deque(checked(layer.span.chunks(), layer.digest, problem) if layer.digest else _tar_chunks(layer), maxlen=0)


def absolute(name: str) -> str:
    return posixpath.normpath("/" + _printable(name).lstrip("/"))


def hard_link_to(name: str) -> ScannedFile:
    return ScannedFile("hard link", target=absolute(name))


def scan_entry(path: str, entry: Entry, chunks: Iterator[bytes], *, is_a_packages: bool = False) -> ScannedFile:
    """Return the facts about one entry of a layer.

    `chunks` yields the entry's bytes, and may be left partly unread. If `is_a_packages` is true, the file belongs to a
    package and is not searched for secrets.
    """

    def searched(file: ScannedFile, content: Iterable[bytes]) -> ScannedFile:
        secrets = () if is_a_packages else secrets_in_file(path, content)
        return replace(file, secrets=secrets) if secrets else file

    if entry.kind != "file":
        return _FOLDER if entry.kind == "folder" else ScannedFile("link", target=_printable(entry.target))
    size, chunks = entry.size, blocks(chunks, CHUNK)
    if path.endswith(".pyc"):
        return ScannedFile(size=size)
    if size <= LARGEST_RECORD and (parse := parser_for(path)):
        return searched(parse(data := b"".join(chunks)), [data])
    first, is_executable = next(chunks, b""), bool(entry.mode & 0o111)
    if not first.startswith(elf.MAGIC):
        return searched(plain_file(path, size, first, is_executable=is_executable), chain([first], chunks))

    def chunks_from(offset: int) -> Iterator[bytes]:
        return islice(blocks(entry.chunks(), CHUNK), offset // CHUNK, None) if offset else chain([first], chunks)

    try:
        binary = read_binary(chunks_from, size)
    except elf.BadElf as error:
        return ScannedFile(size=size, is_executable=is_executable, damage=str(error))
    return ScannedFile(size=size, is_executable=is_executable, binary=binary)


def _printable(name: str) -> str:
    return name.encode(errors="surrogateescape").decode(errors="backslashreplace")


def _tar_chunks(layer: Blob, advance: Advance | None = None) -> Iterator[bytes]:
    """Yield a layer's uncompressed bytes, and verify them.

    Image archives name no media type, so detect the compression from the first bytes, as runtimes do.
    """

    def packed() -> Iterator[bytes]:
        for chunk in layer.span.chunks():
            if advance:
                advance(len(chunk))
            yield chunk

    stream = io.BufferedReader(ChunkFile(packed()))
    compression = next((name for magic, name in _COMPRESSIONS.items() if stream.peek(4).startswith(magic)), "")
    problem = "is damaged (its content doesn't match the digest in the image's configuration)"
    return checked(decompressed(stream, compression), layer.diff_id, problem)
