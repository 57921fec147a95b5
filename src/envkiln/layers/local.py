"""Takes the user's files for a layer, which may be saved at any moment, as its key says that they are."""

from collections.abc import Iterator
from dataclasses import replace

from envkiln.base.archives.entry import BadArchive, Entry, Span, Stream, Tree
from envkiln.base.archives.hashing import checked
from envkiln.base.archives.spool import Spool
from envkiln.base.errors import EnvkilnError


def held_still(tree: Tree, spool: Spool, label: str) -> Tree:
    """A copy to hash and then to pack."""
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
    """Return an entry that fails at the end of its bytes unless they have the hash. It needs no copy."""

    def chunks() -> Iterator[bytes]:
        try:
            yield from checked(entry.chunks(), f"sha256:{sha256}", "has changed")
        except (BadArchive, FileNotFoundError):
            raise changed_meanwhile(f"the layer of {label}") from None

    return entry.holding(Stream(entry.size, chunks)) if isinstance(entry.data, Span) else entry


def changed_meanwhile(label: str) -> EnvkilnError:
    return EnvkilnError(f"a file for {label} changed while the build ran", hint="nothing of it was kept; build again")
