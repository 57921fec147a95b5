"""Records the user's files at each build, so that envkiln can say which files have made an image stale."""

import json

from envkiln.base.hashing import fingerprint
from envkiln.image.layout import Layout
from envkiln.image.oci import Image
from envkiln.spec.cell import Cell
from envkiln.spec.local_inputs import LocalInputs
from envkiln.store.cache import Cache


def remember_files(cache: Cache, layout: Layout, cell: Cell, image: Image, local: LocalInputs) -> None:
    if any(local.described.values()):
        cache.put("notes", _key(layout, cell), json.dumps({image.digest: _by_path(local)}))


def changed_files(cache: Cache, layout: Layout, cell: Cell, image: Image, local: LocalInputs) -> list[str]:
    """Return a phrase such as "a.py changed" for each file that differs, or [] if the cache has no
    record of the build.
    """
    if (then := _remembered(cache, layout, cell, image)) is None:
        return []
    now = _by_path(local)
    differing = sorted(path for path in then.keys() | now.keys() if then.get(path) != now.get(path))
    verbs = {path: "is new" if path not in then else "changed" if path in now else "is gone" for path in differing}
    return [f"{path} {verb}" for path, verb in verbs.items()]


def deleted_files(cache: Cache, layout: Layout, cell: Cell, image: Image, local: LocalInputs) -> set[str]:
    return (_remembered(cache, layout, cell, image) or {}).keys() - _by_path(local).keys()


def _remembered(cache: Cache, layout: Layout, cell: Cell, image: Image) -> dict[str, object] | None:
    note = cache.intact("notes", _key(layout, cell))
    return json.loads(note.read_bytes()).get(image.digest) if note else None


def _by_path(local: LocalInputs) -> dict[str, object]:
    return {top + path: entry for top, entries in local.described.items() for path, entry in entries.items()}


def _key(layout: Layout, cell: Cell) -> str:
    return f"files-{fingerprint(str(layout.path.absolute()), cell.name, cell.platform.name)}"
