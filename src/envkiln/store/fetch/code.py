"""Reads the code to compile, from a downloaded archive or a git commit."""

import re
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import unquote

from envkiln.base.archives.entry import Tree, file
from envkiln.base.archives.read import archive_suffix, is_named_as_an_archive, read_archive
from envkiln.base.archives.spool import Spool, chunks_of
from envkiln.base.archives.trees import normalized, only_these, within
from envkiln.base.errors import InputError
from envkiln.model.lock import Input
from envkiln.spec.language.document import Text
from envkiln.store.fetch.fetcher import Fetcher
from envkiln.store.fetch.git import commit_archive

_WEB_PAGE = re.compile(rb"\s*<(!doctype html|html)", re.IGNORECASE)


def fetched_code(
    archive: Input | None, git: Text | None, commit: str | None, only: Iterable[str], fetcher: Fetcher, spool: Spool
) -> Tree:
    """Return the files of a downloaded or git source, limited to the paths in `only`.

    If an archive has a single top folder, that folder is stripped. A download that is not an archive gives one file.
    """
    tree: Tree = {}
    if archive:
        with fetcher.opening(archive) as path:
            suffix = archive_suffix(path, archive.file)
            tree = normalized(read_archive(path, suffix, spool) if suffix else _plain_file(path, archive.file, spool))
        tops = {path.partition("/")[0] for path in tree}
        tree = (len(tops) == 1 and within(tops.pop(), tree)) or tree
    elif git and commit:
        tree = normalized(read_archive(commit_archive(git, commit, fetcher.cache), ".tar", spool))
    is_taken = only_these(only)
    return {path: entry for path, entry in tree.items() if is_taken(path)}


def is_plain_file(download: Input, fetcher: Fetcher) -> bool:
    return not archive_suffix(fetcher.get(download), download.file)


def _plain_file(path: Path, name: str, spool: Spool) -> Tree:
    with path.open("rb") as stream:
        start = stream.peek(256)
        name = re.sub(r"[/\0]", "_", unquote(name))
        name = name if name.strip(".") else "download"
        is_a_page = _WEB_PAGE.match(start) and not name.lower().endswith((".html", ".htm"))
        if is_a_page or is_named_as_an_archive(name):
            hint = "use the URL of the file itself, and not of a page that shows it or asks you to sign in"
            raise InputError(f"{name} is {'a web page' if is_a_page else 'not an archive'}", hint=hint)
        return {name: file(spool.add(chunks_of(stream)), executable=start.startswith((b"#!", b"\x7fELF")))}
