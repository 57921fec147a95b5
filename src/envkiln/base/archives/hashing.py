"""The hashes of files and of trees."""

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
    """Raise `BadArchive` after the last chunk, unless the chunks have the digest ALGORITHM:HEX."""
    algorithm, _, expected = digest.partition(":")
    found = hashlib.new(algorithm)
    for chunk in chunks:
        found.update(chunk)
        yield chunk
    if found.hexdigest() != expected:
        raise BadArchive(problem)


def hashed_as_read(entry: Entry, hashes: dict[object, str]) -> Entry:
    """A stream that leaves its SHA-256 in `hashes`, under itself. Other data is cheap to read again."""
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
    """Return all that tells each entry from another, as values that JSON keeps. It reads what `hashes` lacks."""
    known = hashes or {}
    return {
        path: [one.kind, one.mode, one.uid, one.gid, one.target, known.get(path) or sha256_of(one)]
        for path, one in tree.items()
    }


def tree_hash(tree: Tree) -> str:
    return fingerprint(described(tree))


def hard_links(tree: Tree) -> list[list[str]]:
    """The groups of paths that are packed as one file. `tree_hash` doesn't tell them from copies."""
    groups: dict[Entry, list[str]] = {}
    for path, entry in sorted(tree.items()):
        if entry.size and isinstance(entry.data, Span):
            groups.setdefault(entry, []).append(path)
    return [paths for paths in groups.values() if len(paths) > 1]
