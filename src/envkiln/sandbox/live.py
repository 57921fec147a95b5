"""Mounts the user's folders over their copies in an image, without hiding other files that the image has there."""

import os
import posixpath
import re
import tempfile
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from envkiln.base.archives.entry import parents
from envkiln.base.archives.trees import resolved, within
from envkiln.base.errors import shown
from envkiln.base.formatting import listed
from envkiln.base.progress import Reporter
from envkiln.image.unpacked import Root
from envkiln.sandbox.interface import Mount

_NOT_NEEDED = re.compile(r"(^|/)(__pycache__|[^/]*\.egg-info)/")


@dataclass(frozen=True)
class WorkingTree:
    originals: Sequence[tuple[Path, str]]
    """Pairs of a path on this host and the path of its copy in the image."""
    deleted: Collection[str]
    """Paths in the image whose originals have been deleted on this host."""

    def mounts(self, root: Root, scratch: Path, reporter: Reporter) -> Iterator[Mount]:
        for source, target in self.originals:
            if (path := resolved(target, root.tree)) not in root.tree:
                reporter.warn(f"{shown(source)} is not live (not mounted), since the image has no {target}")
                continue
            files = (inner for inner, entry in within(path, root.tree).items() if entry.kind != "folder")
            others = [
                inner
                for inner in files
                if not (
                    f"{target}/{inner}" in self.deleted or _NOT_NEEDED.search(inner) or os.path.lexists(source / inner)
                )
            ]
            if others:
                cause = f"the build also put {listed(sorted(others), 3)} into {target}"
                reporter.note(f"{cause}, so a new file written there won't appear in {shown(source)}")
            yield from _merged(source, root.path / path, f"/{path}", others, scratch)


def _merged(source: Path, copy: Path, target: str, others: list[str], scratch: Path) -> Iterator[Mount]:
    """Yield the mounts that show the user's folder `source` at `target`, without hiding the image's extra files.

    `copy` is that folder in the unpacked image, and `others` are the paths that only `copy` has. Mounting one inside
    the user's folder would leave an empty mount point there, so the folder is assembled in `scratch` instead.
    """
    if not (others and source.is_dir()):
        yield Mount(source, target)
        return
    yield Mount(aside := Path(tempfile.mkdtemp(dir=scratch)), target)
    own = set(os.listdir(source))
    for name in sorted(own | {[path, *parents(path)][-1] for path in others}):
        child, place = (source if name in own else copy) / name, posixpath.join(target, name)
        if child.is_symlink():
            (aside / name).symlink_to(os.readlink(child))
        elif name in own:
            inner = [path.removeprefix(f"{name}/") for path in others if path.startswith(f"{name}/")]
            yield from _merged(child, copy / name, place, inner, scratch)
        else:
            yield Mount(child, place, "ro-bind")
