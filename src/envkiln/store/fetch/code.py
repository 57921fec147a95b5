"""Reads the files of a source that comes from an archive or a commit."""

from collections.abc import Iterable

from envkiln.base.archives.entry import Tree
from envkiln.base.archives.read import read_archive
from envkiln.base.archives.spool import Spool
from envkiln.base.archives.trees import normalized, only_these, within
from envkiln.model.lock import Input
from envkiln.spec.language.document import Text
from envkiln.store.fetch.fetcher import Fetcher
from envkiln.store.fetch.git import commit_archive


def fetched_code(
    archive: Input | None, git: Text | None, commit: str | None, only: Iterable[str], fetcher: Fetcher, spool: Spool
) -> Tree:
    """An archive comes without the one folder that it keeps everything in."""
    tree: Tree = {}
    if archive:
        with fetcher.opening(archive) as path:
            tree = normalized(read_archive(path, archive.file, spool))
        tops = {path.partition("/")[0] for path in tree}
        tree = (len(tops) == 1 and within(tops.pop(), tree)) or tree
    elif git and commit:
        tree = normalized(read_archive(commit_archive(git, commit, fetcher.cache), ".tar", spool))
    is_taken = only_these(only)
    return {path: entry for path, entry in tree.items() if is_taken(path)}
