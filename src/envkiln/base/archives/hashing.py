"""Computes the hashes of files and of whole trees (dictionaries of files by path)."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping

from envkiln.base.archives.entry import BadArchive, Entry, Span, Stream, Tree
from envkiln.base.hashing import fingerprint


def sha256_of(entry: Entry) -> str:
    digest = hashlib.sha256()
    for chunk in entry.chunks():
        digest.update(chunk)
    return digest.hexdigest()


def checked(chunks: Iterable[bytes], digest: str, problem: str) -> Iterator[bytes]:
    """Yield the chunks, then raise `BadArchive(problem)` if they don't match `digest`, which is ALGORITHM:HEX."""
    algorithm, _, expected = digest.partition(":")
    found = hashlib.new(algorithm)
    for chunk in chunks:
        found.update(chunk)
        yield chunk
    if found.hexdigest() != expected:
        raise BadArchive(problem)


def hashed_as_read(entry: Entry, hashes: dict[object, str]) -> Entry:
    """Wrap a streamed file so that reading it to the end also stores its SHA-256 in `hashes`.

    The key is the returned entry's `data`. Other entries are returned unchanged, since they are cheap to read again.
    """
    if not isinstance(source := entry.data, Stream):
        return entry

    def chunks() -> Iterator[bytes]:
        digest = hashlib.sha256()
        for chunk in source.chunks():
            digest.update(chunk)
            yield chunk
        hashes[watched] = digest.hexdigest()

    watched = Stream(source.size, chunks, source.deflated)
    return entry.holding(watched)


def described(tree: Tree, hashes: Mapping[str, str] | None = None) -> dict[str, list[object]]:
    """Return each entry's kind, mode, owner, link target and hash as JSON values. Files not in `hashes` are read."""
    known = hashes or {}
    return {
        path: [one.kind, one.mode, one.uid, one.gid, one.target, known.get(path) or sha256_of(one)]
        for path, one in tree.items()
    }


def tree_hash(tree: Tree) -> str:
    return fingerprint(described(tree))


def hard_links(tree: Tree) -> list[list[str]]:
    """Return the groups of paths that are hard links to one file. `tree_hash` can't distinguish them from copies."""
    groups: dict[Entry, list[str]] = {}
    for path, entry in sorted(tree.items()):
        if entry.size and isinstance(entry.data, Span):
            groups.setdefault(entry, []).append(path)
    return [paths for paths in groups.values() if len(paths) > 1]
