"""Reads the user's files for a layer, and detects files that were edited after the layer's key was computed."""

from collections.abc import Iterator
from dataclasses import replace

from envkiln.base.archives.entry import BadArchive, Entry, Span, Stream, Tree
from envkiln.base.archives.hashing import checked
from envkiln.base.archives.spool import Spool
from envkiln.base.errors import EnvkilnError


def spooled_copy(tree: Tree, spool: Spool, label: str) -> Tree:
    """Return `tree` with its files copied to `spool`, so that they can't change between hashing and packing."""
    spans = dict.fromkeys(entry.data for entry in tree.values() if isinstance(entry.data, Span))
    try:
        copies = {span: spool.add(span.chunks()) for span in spans}
    except (BadArchive, FileNotFoundError):
        raise changed_meanwhile(label) from None
    return {
        path: replace(entry, data=copies[entry.data]) if isinstance(entry.data, Span) else entry
        for path, entry in tree.items()
    }


def verified(entry: Entry, sha256: str, label: str) -> Entry:
    """Return `entry` wrapped so that reading it to the end raises an error unless its content has the hash `sha256`."""

    def chunks() -> Iterator[bytes]:
        try:
            yield from checked(entry.chunks(), f"sha256:{sha256}", "has changed")
        except (BadArchive, FileNotFoundError):
            raise changed_meanwhile(f"the layer of {label}") from None

    return entry.holding(Stream(entry.size, chunks)) if isinstance(entry.data, Span) else entry


def changed_meanwhile(label: str) -> EnvkilnError:
    return EnvkilnError(f"a file for {label} changed while the build ran", hint="the layer was discarded; build again")
