"""Reads a source's files, wherever they come from."""

from envkiln.archives.entry import Tree, parents
from envkiln.archives.folder import read_folder
from envkiln.archives.spool import Spool
from envkiln.archives.trees import normalized, within
from envkiln.fetch.inputs import Fetcher
from envkiln.lock.model import Input
from envkiln.plan.files import is_never_copied
from envkiln.spec.document import Text
from envkiln.spec.source import Source


def local_code(source: Source) -> Tree:
    assert source.path
    only = {name.strip("/") for name in source.only}
    on_the_way = {parent for name in only for parent in parents(name)}

    def skip(path: str) -> bool:
        is_chosen = not only or path in on_the_way or not only.isdisjoint([path, *parents(path)])
        return is_never_copied(path) or not is_chosen

    return read_folder(source.path.as_path(), skip=skip)


def archived_code(archive: Input, fetcher: Fetcher, spool: Spool) -> Tree:
    """Without the one folder that tarballs keep everything in."""
    from envkiln.archives.read import read_archive

    with fetcher.opening(archive) as path:
        tree = normalized(read_archive(path, archive.file, spool))
    tops = {path.partition("/")[0] for path in tree}
    return (len(tops) == 1 and within(tops.pop(), tree)) or tree


def committed_code(repository: Text, commit: str, fetcher: Fetcher, spool: Spool) -> Tree:
    from envkiln.archives.read import read_archive
    from envkiln.fetch.git import commit_archive

    return normalized(read_archive(commit_archive(repository, commit, fetcher.cache), ".tar", spool))
