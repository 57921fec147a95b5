"""Chooses the mounts that show the working tree in a container, without hiding files that the build put beside it."""

import os
import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from envkiln.base.formatting import listed
from envkiln.base.progress import Reporter
from envkiln.build.inherited import InheritedLayers
from envkiln.image.oci import Image
from envkiln.judge.audit.store import layer_scans
from envkiln.model.lock import Lock
from envkiln.plan.live import live_mounts
from envkiln.ship.snippets.parts.options import HostMount
from envkiln.spec.cell import Cell
from envkiln.store.cache import Cache

_MAKES_FILES = re.compile(r"envkiln: (run step \d+|.*, from source)")
_NOT_NEEDED = re.compile(r"/(__pycache__/|[^/]*\.egg-info/|\.wh\.)")


def mounts_of_the_tree(cell: Cell, lock: Lock, image: Image | None, warnings: list[str]) -> tuple[HostMount, ...]:
    """Return the mounts of the user's folders, split up where needed to keep the image's own files visible.

    If `image` is None, only the files that the spec names are known, and not those that steps wrote.
    """
    live, mounts = live_mounts(cell, lock), dict[str, Path]()
    others = [*_named_by_the_spec(cell), *(_made_by_the_build(cell, image) if image and live else ())]
    for mount in live:
        inside = (path.removeprefix(f"{mount.target}/") for path in others if path.startswith(f"{mount.target}/"))
        if kept := sorted({path for path in inside if not os.path.lexists(mount.source / path)}):
            cause = f"the build also puts {listed(kept, 3)} into {mount.target}"
            warnings.append(
                f"{cause}, so your files there are mounted individually; run `envkiln use` again after adding one"
            )
        mounts |= dict(_around(mount.source, mount.target, kept))
    if live and not image and any(one.spec.run for one in cell.lineage):
        warnings.append(
            "the image was not built here, so the mounts hide anything that its steps wrote into your folders"
        )
    return tuple(HostMount(os.path.relpath(source), target, False) for target, source in sorted(mounts.items()))


def _named_by_the_spec(cell: Cell) -> Iterator[str]:
    for spec in (one.spec for one in cell.lineage):
        yield from (posixpath.normpath(str(path)) for path in spec.files)
        # A download into a folder gets its file name from its URL, so use a placeholder name.
        yield from (posixpath.normpath(f"{path}*" if path.endswith("/") else path) for path in spec.downloads)


def _made_by_the_build(cell: Cell, image: Image) -> Iterator[str]:
    labelled = zip(image.layers, image.layer_origins, strict=False)
    made = [layer for layer, label in labelled if _MAKES_FILES.fullmatch(label) and (layer.loan or layer.path.exists())]
    with (cache := Cache()).in_use():
        whole = InheritedLayers(cell, cache).whole(replace(image, layers=tuple(made)))
        scans = layer_scans(whole, cache, Reporter(), skipping=())
    return (
        path for scan in scans for path, file in scan.items() if file.kind != "folder" and not _NOT_NEEDED.search(path)
    )


def _around(source: Path, target: str, kept: Sequence[str]) -> Iterator[tuple[str, Path]]:
    if not (kept and source.is_dir()):
        yield target, source
        return
    for child in (child for child in source.iterdir() if child.exists() and child.name != "__pycache__"):
        inside = [path.removeprefix(f"{child.name}/") for path in kept if path.startswith(f"{child.name}/")]
        yield from _around(child, f"{target}/{child.name}", inside)
