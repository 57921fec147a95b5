"""Finds the first difference between two images."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from envkiln.base.archives.entry import Entry, Tree
from envkiln.image.oci import Image
from envkiln.image.unpacked import unpack_blob
from envkiln.store.cache import Cache


class Difference(NamedTuple):
    what: str
    path: str | None = None

    def __str__(self) -> str:
        return f"{self.path} {self.what}" if self.path else self.what


def first_difference(original: Image, rebuilt: Image, cache: Cache) -> Difference:
    """Return the first difference between two images whose digests differ.

    Lower layers are compared first, since a difference there may be the cause of those above.
    """
    theirs, ours = _unshared_layers(original, rebuilt, cache), _unshared_layers(rebuilt, original, cache)
    before, after = ({path: entry for tree in trees for path, entry in tree.items()} for trees in (theirs, ours))
    for path in dict.fromkeys(path for tree in (*ours, *theirs) for path in sorted(tree)):
        if what := _change(before.get(path), after.get(path)):
            return Difference(what, f"/{path}")
    for name in _changed_settings(original.config["config"], rebuilt.config["config"]):
        return Difference(f"has the same files, but a different {name}")
    return Difference("has the same files and settings, but is packed or compressed differently")


def _unshared_layers(image: Image, other: Image, cache: Cache) -> list[Tree]:
    shared = {layer.diff_id for layer in other.layers}
    return [unpack_blob(cache, layer).tree for layer in image.layers if layer.diff_id not in shared]


def _change(old: Entry | None, new: Entry | None) -> str | None:
    if not old or not new:
        # Ignore a missing folder: every layer includes its files' folders, so a shared layer may have this one.
        is_folder = any(entry and entry.kind == "folder" for entry in (old, new))
        return None if is_folder else f"is only in the {'original' if old else 'rebuilt'} image"
    described = {
        "kind": (old.kind, new.kind),
        "target": (old.target, new.target),
        "mode": (f"{old.mode:o}", f"{new.mode:o}"),
        "owner": (f"{old.uid}:{old.gid}", f"{new.uid}:{new.gid}"),
        "size": (old.size, new.size),
    }
    for name, (was, now) in described.items():
        if was != now:
            return f"differs: its {name} was {was}, and is {now}"
    return "differs in content" if any(a != b for a, b in zip(old.chunks(), new.chunks(), strict=True)) else None


def _changed_settings(old: Mapping[str, Any], new: Mapping[str, Any]) -> Iterator[str]:
    return (name for name in sorted({*old, *new}) if old.get(name) != new.get(name))
