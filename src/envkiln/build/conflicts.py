"""Finds the paths at which two packages install different files. The package that is applied later wins."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from envkiln.base.hashing import fingerprint
from envkiln.image.loan import Loan, on_trust, told
from envkiln.layers.cached import CachedLayer, Claims
from envkiln.store.cache import Cache

_Claimed = dict[str, tuple[str, str]]
"""A map from each path to the last package seen to install it, and the signature of that package's file."""


class Conflict(NamedTuple):
    winner: str
    loser: str
    paths: list[str]

    def __str__(self) -> str:
        more = f" and {len(self.paths) - 1} more" if len(self.paths) > 1 else ""
        return f"{self.winner} and {self.loser} both have {self.paths[0]}{more}; {self.winner}'s is kept"


def conflicts_among(
    layers: Sequence[CachedLayer], edited: Sequence[CachedLayer], cache: Cache, loans: Sequence[Loan]
) -> tuple[list[Conflict], str]:
    """Return the paths at which two packages install different files, and the cache key under which that is stored.

    The cached result saves reading `layers` next time. `edited` are the layers of the user's own projects, which are on
    top, and the cached result stays valid while their paths don't change. `loans` identifies the registries from which
    layers were reused.
    """
    on_top = [layer.claims for layer in edited]
    paths = sorted({path for claims in on_top for own in claims.values() for path in own})

    def note(to: Path) -> None:
        if text := told(loans, key):
            to.write_bytes(text)
            return
        claimed: _Claimed = {}
        conflicts = _find((layer.claims for layer in layers), claimed)
        to.write_text(json.dumps([conflicts, {path: claimed[path] for path in paths if path in claimed}]))

    key = f"conflicts2-{fingerprint([layer.blob.diff_id for layer in layers], paths)}"
    below, claimed = json.loads(cache.ensure("notes", on_trust(key, loans), note).read_bytes())
    return sorted([*(Conflict(*conflict) for conflict in below), *_find(on_top, claimed)]), key


def _find(layers: Iterable[Claims], claimed: _Claimed) -> list[Conflict]:
    found: dict[tuple[str, str], list[str]] = {}
    for claims in layers:
        for package, paths in claims.items():
            for path, signature in paths.items():
                earlier, theirs = claimed.get(path, (package, signature))
                # A package with the same name is not a conflict: a cell has replaced its parent's version.
                if theirs != signature and earlier != package:
                    found.setdefault((package, earlier), []).append(f"/{path}")
                claimed[path] = package, signature
    return [Conflict(winner, loser, sorted(paths)) for (winner, loser), paths in sorted(found.items())]
