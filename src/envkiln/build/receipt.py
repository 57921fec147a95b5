"""Remembers a build's result with the state of every file that decided it.

While none of them has changed, the command line answers from here. Just importing what reads a matrix
takes several times as long.
"""

import hashlib
import json
import os
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from envkiln import shipped
from envkiln.archives.entry import NEVER_COPIED
from envkiln.atomic import write_atomically
from envkiln.cache.store import Cache

if TYPE_CHECKING:
    from envkiln.build.assemble import BuiltImage
    from envkiln.project import Project

Stamps = dict[str, list[int]]
_CLOCK_TICK_NS = 20_000_000


@dataclass(frozen=True)
class Receipt:
    cache: Cache
    request: object
    """The matrix, the layout and the chosen cells, as they were typed."""
    started: int = field(default_factory=time.time_ns)

    @property
    def _key(self) -> str:
        return f"receipt-{hashlib.sha256(repr((os.getcwd(), __file__, self.request)).encode()).hexdigest()}"

    def result(self) -> list[dict[str, Any]] | None:
        """What `build --json` would print, if it has nothing to do."""
        try:
            record = json.loads(self.cache.entry("notes", self._key).read_bytes())
        except (OSError, ValueError):
            return None
        # Finding the layers also keeps clean-ups from taking them for unused.
        is_whole = all(self.cache.find("layers", key) for key in record["layers"])
        return record["result"] if is_whole and _stamps(record["watched"]) == record["stamps"] else None

    def keep(self, project: "Project", images: Sequence["BuiltImage"]) -> None:
        """Unless something changed while the build ran."""
        from envkiln.fleet.nodes import fleet_path

        local = [path for each in images for path in each.cell.spec.local_paths]
        typed = [Path(__file__).parents[1], shipped.FEATURES, project.matrix, fleet_path(project.matrix)]
        typed += [project.matrix.parent / "features", *local]
        blobs = [blob for each in images for blob in each.image.layers]
        written = [project.layout.path / "index.json", *(project.lock_path(each.cell) for each in images)]
        written += (project.layout.blob(digest) for each in images for digest in each.image.digests)
        inputs, outputs = _stamps(map(str, typed)), _stamps(map(str, written))
        # A file that was deleted shows only in its folder's time, or by being missed.
        folders = filter(os.path.isdir, _stamps(map(str, local)))
        times = [*(changed for changed, *_ in inputs.values()), *(os.stat(each).st_ctime_ns for each in folders)]
        if max(times) > self.started - _CLOCK_TICK_NS or not all(map(os.path.lexists, local)):
            return
        if any(
            (project.read_lock(each.cell), project.image(each.cell).digest) != (each.lock, each.image.digest)
            for each in images
        ):
            return
        record = {
            "watched": list(dict.fromkeys(map(str, typed + written))),
            "stamps": inputs | outputs,
            "layers": [blob.path.parent.name for blob in blobs if blob.path.parents[1].name == "layers"],
            "result": [each.as_reused().as_json() for each in images],
        }
        write_atomically(self.cache.entry("notes", self._key), json.dumps(record).encode())


def _stamps(paths: Iterable[str]) -> Stamps:
    return {path: stamp for top in paths for path, stamp in _walk(top)}


def _walk(top: str) -> Iterator[tuple[str, list[int]]]:
    """Of a folder only the names in it count, since Python writes bytecode into ours."""
    yield top, _stamp(top)
    for folder, folders, files in os.walk(top):
        folders[:] = (name for name in folders if name not in NEVER_COPIED)
        yield from ((path := os.path.join(folder, name), _stamp(path)) for name in folders + files)


def _stamp(path: str) -> list[int]:
    """First the time of the last change, to the path or to the file that it links to."""
    found = [look(path) for look, exists in ((os.lstat, os.path.islink), (os.stat, os.path.isfile)) if exists(path)]
    changed = max((status.st_ctime_ns for status in found), default=0)
    return [changed, os.path.isdir(path), *(number for status in found for number in (status.st_size, status.st_ino))]
