"""Reads a gzip layer, and writes the table of contents by which SOCI finds each file in it."""

import hashlib
import io
import posixpath
import re
import tarfile
from collections import deque
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path

from envkiln.base.archives.entry import BadArchive, Span
from envkiln.base.archives.hashing import checked
from envkiln.base.archives.spool import ChunkFile, Spool
from envkiln.base.errors import EnvkilnError
from envkiln.base.progress import Advance
from envkiln.image.oci import Blob
from envkiln.judge.testing.start_reads import Reads
from envkiln.ship.lazy.deflate_blocks import inflated_blocks
from envkiln.ship.lazy.spans import Checkpoint, SpanCutter
from envkiln.ship.lazy.ztoc_file import TocEntry, ztoc_chunks

_KINDS = {tarfile.REGTYPE: b"reg", tarfile.DIRTYPE: b"dir", tarfile.SYMTYPE: b"symlink", tarfile.LNKTYPE: b"hardlink"}
_PLAIN_RECORDS = {"path", "linkpath", "size", "uid", "gid", "uname", "gname", "mtime", "atime", "ctime", "hdrcharset"}
_SECONDS = re.compile(r"(\d{1,11})(\.\d{1,9})?")
_BUFFER = 64 << 10


class NotForLazyLoading(Exception):
    """A layer might look different when mounted lazily than when unpacked.

    The message follows the words "the layer".
    """


def write_ztoc(layer: Blob, reads: Reads | None, to: Path, advance: Advance) -> None:
    def packed() -> Iterator[bytes]:
        for chunk in checked(layer.span.chunks(), layer.digest, "is damaged (its bytes don't match its digest)"):
            advance(len(chunk))
            yield chunk

    with Spool(to.parent) as spool:
        cutter = SpanCutter(spool, knows_reads=reads is not None)
        try:
            entries = list(_entries(tar := cutter.passing(inflated_blocks(packed())), reads or {}, cutter))
            deque(tar, maxlen=0)
        except (BadArchive, tarfile.TarError) as error:
            cause = f"the layer {layer.digest} can't be indexed: {error}"
            raise EnvkilnError(cause, hint="build the image again, or give `--lazy none`") from None
        digests = list(_span_digests(layer, cutter.checkpoints))
        with to.open("wb") as file:
            file.writelines(ztoc_chunks(entries, cutter.checkpoints, digests, layer.size, cutter.plain_size))


def _entries(tar: Iterator[bytes], reads: Reads, cutter: SpanCutter) -> Iterator[TocEntry]:
    """Yield a table entry for each member of the tar stream, and tell `cutter` which bytes are read at startup.

    `tarfile` mistakes a damaged header for the end of the archive, but the audit has already refused such a layer.
    """
    kinds = {"/": tarfile.DIRTYPE}
    stream = io.BufferedReader(ChunkFile(tar))
    with tarfile.open(fileobj=stream, mode="r|", bufsize=_BUFFER, encoding="utf-8") as archive:
        for member in archive:
            _require_a_true_mount(member, path := _absolute(member.name), kinds)
            kinds[path] = member.type
            for start, end in reads.get(path, ()):
                if start < member.size:
                    cutter.note_read(member.offset_data + start, member.offset_data + min(end, member.size))
            name, target = (text.encode(errors="surrogateescape") for text in (member.name, member.linkname))
            where, owner = (member.offset_data, member.size), (member.uid, member.gid)
            yield TocEntry(name, _KINDS[member.type], *where, target, member.mode, *owner, _modified(member))


def _require_a_true_mount(member: tarfile.TarInfo, path: str, earlier: dict[str, bytes]) -> None:
    """Raise `NotForLazyLoading` if a layer's tar member might look different mounted by SOCI than unpacked.

    SOCI mounts each layer by itself, whereas unpacking a layer can rely on the layers below. envkiln's own layers
    always pass.
    """
    if member.type not in _KINDS or member.sparse is not None or (member.size and not member.isreg()):
        raise NotForLazyLoading(f"has the special file {path!r}")
    if not _PLAIN_RECORDS.issuperset(member.pax_headers) or max(member.uid, member.gid) >> 32:
        raise NotForLazyLoading(f"has extended attributes on {path!r}")
    if earlier.get(posixpath.dirname(path)) != tarfile.DIRTYPE:
        raise NotForLazyLoading(f"has {path!r} but not its folder")
    if path in earlier and not (member.isdir() and earlier[path] == tarfile.DIRTYPE):
        raise NotForLazyLoading(f"has {path!r} twice")
    if member.islnk() and earlier.get(_absolute(member.linkname)) not in (tarfile.REGTYPE, tarfile.LNKTYPE):
        raise NotForLazyLoading(f"has the hard link {path!r} but not its file")


def _absolute(name: str) -> str:
    return posixpath.normpath(f"/{name.lstrip('/')}")


def _modified(member: tarfile.TarInfo) -> bytes:
    """Return the member's modification time as ISO text. SOCI 0.5 and later need it to match to the nanosecond."""
    if not (parts := _SECONDS.fullmatch(member.pax_headers.get("mtime", str(member.mtime)))):
        raise NotForLazyLoading(f"has an unsupported date on {member.name!r}")
    return f"{datetime.fromtimestamp(int(parts[1]), UTC):%Y-%m-%dT%H:%M:%S}{parts[2] or ''}Z".encode()


def _span_digests(layer: Blob, checkpoints: Sequence[Checkpoint]) -> Iterator[str]:
    """Yield the digest of each span. A span that starts in the middle of a byte shares it with the previous span."""
    ends = [*(one.start.packed for one in checkpoints[1:]), layer.size]
    for (start, _), end in zip(checkpoints, ends, strict=True):
        first, digest = start.packed - bool(start.bits), hashlib.sha256()
        for chunk in Span(layer.path, end - first, layer.offset + first).chunks():
            digest.update(chunk)
        yield f"sha256:{digest.hexdigest()}"
