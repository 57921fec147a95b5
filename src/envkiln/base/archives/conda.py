"""Opens conda packages in both of their formats."""

import zipfile
from pathlib import Path

from envkiln.base.archives.decompress import decompressed, reading
from envkiln.base.archives.entry import Tree
from envkiln.base.archives.read import read_archive
from envkiln.base.archives.spool import Spool
from envkiln.base.archives.untar import read_tar


def open_conda(archive: Path, name: str, spool: Spool, threads: int) -> Tree:
    """The package's files, with its metadata under info/."""
    if not name.endswith(".conda"):
        return read_archive(archive, name, spool, threads)
    tree: Tree = {}
    with reading(), zipfile.ZipFile(archive) as container:
        for part in sorted(container.namelist()):
            if part.endswith(".tar.zst"):
                tree |= read_tar(spool.add(decompressed(container.open(part), part)))
    return tree
