"""Unpacks images into root file systems on disk, made of hard links so that each layer is unpacked only once."""

import hashlib
import json
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

from envkiln.base.archives.decompress import decompressed
from envkiln.base.archives.entry import BadArchive, Entry, Span, Tree
from envkiln.base.archives.folder import write_file, write_folder
from envkiln.base.archives.tape import Tape
from envkiln.base.archives.trees import stacked
from envkiln.base.archives.untar import stream_tar
from envkiln.base.errors import EnvkilnError
from envkiln.base.hashing import fingerprint
from envkiln.base.owner_marks import has_lost_its_mark, mark_owner
from envkiln.base.progress import Reporter
from envkiln.image.oci import Blob, Image
from envkiln.store.cache import Cache, Kind

Entries = Iterable[tuple[str, Entry]]
_UNPACKED_AT_ONCE = 4
_MOUNT_POINTS = {name: Entry("folder", 0o755) for name in ("proc", "dev", "sys")} | {"tmp": Entry("folder", 0o1777)}


@dataclass(frozen=True)
class Unpacked:
    """An unpacked layer. Its files are named by number, so that no name from an archive becomes a path on the host."""

    folder: Path

    @cached_property
    def tree(self) -> Tree:
        rows = json.loads((self.folder / "tree.json").read_bytes())
        return {
            path: Entry(kind, mode, Span(self.folder / name, size) if name else b"", target, uid, gid)
            for path, (kind, mode, name, size, target, uid, gid) in rows.items()
        }


@dataclass(frozen=True)
class Root:
    path: Path
    layers: Sequence[Unpacked]

    @cached_property
    def tree(self) -> Tree:
        """Return the merged files of all the layers with their owners in the image, which files on disk can't have."""
        return stacked(layer.tree for layer in self.layers)


def unpack(cache: Cache, key: str, read: Callable[[], AbstractContextManager[Entries]]) -> Unpacked:
    """Unpack a layer's entries into the cache.

    Each is written before the next is requested, so they can be streamed.
    """

    def store(folder: Path) -> None:
        # Keep the folder private, since it may contain set-uid programs.
        folder.mkdir(0o700)
        mark_owner(folder, (0, 0))
        names: dict[Entry, str] = {}
        rows = {}
        with read() as entries:
            for number, (path, entry) in enumerate(entries):
                name = str(number) if entry.kind == "file" else ""
                if name and entry.size and not isinstance(entry.data, bytes):
                    name = names.setdefault(entry, name)
                if name == str(number):
                    write_file(folder / name, replace(entry, mode=entry.mode | 0o400), marked=True)
                rows[path] = entry.kind, entry.mode, name, entry.size, entry.target, entry.uid, entry.gid
        (folder / "tree.json").write_text(json.dumps(rows))

    return Unpacked(_with_marks(cache, "unpacked", key, store))


def _with_marks(cache: Cache, kind: Kind, key: str, make: Callable[[Path], None]) -> Path:
    """Return the path of a cached folder, calling `make` if it is missing or has lost its files' owners.

    The owners are in extended attributes, which are absent from older entries and from a cache that CI restored.
    """
    return cache.intact(kind, key, lambda folder: not has_lost_its_mark(folder)) or cache.ensure(kind, key, make)


class DamagedLayer(EnvkilnError):
    pass


def unpack_blob(cache: Cache, blob: Blob) -> Unpacked:
    def play() -> Iterator[bytes]:
        with blob.path.open("rb") as stream:
            yield from _checked(decompressed(stream, blob.media_type), blob.diff_id)

    @contextmanager
    def read() -> Iterator[Entries]:
        try:
            yield ((member.path, member.entry) for member in stream_tar(Tape(play)))
        except BadArchive as error:
            raise DamagedLayer(f"the layer {blob.digest} {error}", hint="build the image again") from None

    return unpack(cache, _key(blob), read)


def _key(blob: Blob) -> str:
    """Return a layer's cache key. It includes the digest, because an image could claim another layer's `diff_id`."""
    return fingerprint(blob.digest, blob.diff_id)


def _checked(chunks: Iterable[bytes], diff_id: str) -> Iterator[bytes]:
    digest = hashlib.sha256()
    for chunk in chunks:
        digest.update(chunk)
        yield chunk
    if (found := f"sha256:{digest.hexdigest()}") != diff_id:
        raise BadArchive(f"is damaged: it unpacks to {found}, but its image lists the diff_id {diff_id}")


def image_root(image: Image, cache: Cache, reporter: Reporter) -> Root:
    is_new = any(not cache.find("unpacked", _key(layer)) for layer in image.layers)
    with (reporter if is_new else Reporter()).task("unpack the image"), ThreadPoolExecutor(_UNPACKED_AT_ONCE) as pool:
        return root_of(cache, list(pool.map(partial(unpack_blob, cache), image.layers)))


def root_of(cache: Cache, layers: Sequence[Unpacked]) -> Root:
    def compose(folder: Path) -> None:
        folder.mkdir(0o700)
        mark_owner(folder, (0, 0))
        write_folder(folder / "root", stacked([_MOUNT_POINTS, *(layer.tree for layer in layers)]), _link, marked=True)

    # "marked" keeps this key apart from those of earlier envkiln versions, which expect other files in a root.
    key = fingerprint("marked", [layer.folder.name for layer in layers])
    return Root(_with_marks(cache, "roots", key, compose) / "root", layers)


def _link(path: str, entry: Entry) -> None:
    assert isinstance(entry.data, Span) and isinstance(entry.data.file, Path)
    os.link(entry.data.file, path)
