"""Writes the real prefix into a conda package's files, where its builder left a placeholder."""

import os
import re
from collections.abc import Iterator
from functools import partial

from envkiln.base.archives.entry import BadArchive, Entry, Span, Stream, file

_LONGEST_STRING = 1 << 20


def relocated(entry: Entry, placeholder: str, prefix: str, mode: str | None) -> Entry:
    old, new = placeholder.encode(), prefix.encode()
    if mode != "binary":
        return file(entry.read().replace(old, new), executable=entry.mode & 0o100)
    if len(new) > len(old):
        raise BadArchive(f"can't be installed in {prefix}, which is longer than its prefix placeholder")
    if isinstance(entry.data, Stream):
        return entry.holding(Stream(entry.size, partial(_patched, entry.data, old, new)))
    assert isinstance(entry.data, Span)
    _patch_strings(entry.data, old, new)
    return entry


def _patch_strings(span: Span, old: bytes, new: bytes) -> None:
    """Replace `old` with `new` in a binary file's C strings, padding with NULs so that no offset changes.

    The file is patched in place, since such files can be gigabytes in size.
    """
    assert isinstance(span.file, int)
    position, end = span.offset, span.offset + span.size
    while position < end:
        window = os.pread(span.file, min(2 * _LONGEST_STRING, end - position), position)
        done = 0
        while 0 <= (start := window.find(old, done)) < _LONGEST_STRING and (done := window.find(b"\0", start)) >= 0:
            os.pwrite(span.file, window[start:done].replace(old, new).ljust(done - start, b"\0"), position + start)
        position += max(done, _LONGEST_STRING)


def _patched(stream: Stream, old: bytes, new: bytes) -> Iterator[bytes]:
    """Yield the stream's chunks with `old` replaced by `new` in C strings, padded with NULs to the same length.

    The bytes after a chunk's last NUL may be half a string, so they are held back until the next chunk.
    """
    string, held = re.compile(re.escape(old) + rb"[^\0]*(?=\0)"), b""
    for chunk in stream.chunks():
        window = held + chunk
        if old in window:
            window = string.sub(lambda found: found[0].replace(old, new).ljust(len(found[0]), b"\0"), window)
        end = max(window.rfind(b"\0") + 1, len(window) - _LONGEST_STRING)
        held = window[end:]
        yield window[:end]
    yield held
