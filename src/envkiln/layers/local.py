"""Takes the user's files for a layer, which may be saved at any moment, as its key says that they are."""

from dataclasses import replace

from envkiln.base.archives.entry import BadArchive, Span, Tree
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


def changed_meanwhile(label: str) -> EnvkilnError:
    return EnvkilnError(f"a file for {label} changed while the build ran", hint="nothing of it was kept; build again")
