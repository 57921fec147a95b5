"""Reads a source's files, wherever they come from."""

from collections.abc import Callable, Iterable

from envkiln.archives.entry import Tree, parents
from envkiln.archives.spool import Spool
from envkiln.archives.trees import normalized, within
from envkiln.fetch.inputs import Fetcher
from envkiln.lock.model import Input
from envkiln.plan.files import copied_folder
from envkiln.spec.document import Text
from envkiln.spec.source import Source


def local_code(source: Source) -> Tree:
    assert source.path
    return copied_folder(source.path, _chooser(source.only))


def overlay_of(source: Source) -> Tree:
    return copied_folder(source.overlay) if source.overlay else {}


def fetched_code(
    archive: Input | None, git: Text | None, commit: str | None, only: Iterable[str], fetcher: Fetcher, spool: Spool
) -> Tree:
    """An archive comes without the one folder that it keeps everything in."""
    from envkiln.archives.read import read_archive
    from envkiln.fetch.git import commit_archive

    tree: Tree = {}
    if archive:
        with fetcher.opening(archive) as path:
            tree = normalized(read_archive(path, archive.file, spool))
        tops = {path.partition("/")[0] for path in tree}
        tree = (len(tops) == 1 and within(tops.pop(), tree)) or tree
    elif git and commit:
        tree = normalized(read_archive(commit_archive(git, commit, fetcher.cache), ".tar", spool))
    is_taken = _chooser(only)
    return {path: entry for path, entry in tree.items() if is_taken(path)}


def _chooser(only: Iterable[str]) -> Callable[[str], bool]:
    named = {name.strip("/") for name in only}
    on_the_way = {parent for name in named for parent in parents(name)}
    return lambda path: not named or path in on_the_way or not named.isdisjoint([path, *parents(path)])
