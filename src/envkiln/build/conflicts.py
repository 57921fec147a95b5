"""Finds the paths that two packages claim with different bytes. The one that is applied later wins."""

import json
from collections.abc import Sequence
from typing import NamedTuple

from envkiln.base.hashing import fingerprint
from envkiln.layers.cached import CachedLayer
from envkiln.store.cache import Cache


class Conflict(NamedTuple):
    winner: str
    loser: str
    paths: list[str]

    def __str__(self) -> str:
        more = f" and {len(self.paths) - 1} more" if len(self.paths) > 1 else ""
        return f"{self.winner} and {self.loser} both have {self.paths[0]}{more}; {self.winner}'s is kept"


def conflicts_among(layers: Sequence[CachedLayer], cache: Cache) -> list[Conflict]:
    key = f"conflicts-{fingerprint([layer.blob.diff_id for layer in layers])}"
    note = cache.ensure("notes", key, lambda to: to.write_text(json.dumps(_find(layers))))
    return [Conflict(*load) for load in json.loads(note.read_bytes())]


def _find(layers: Sequence[CachedLayer]) -> list[Conflict]:
    claimed: dict[str, tuple[str, str]] = {}
    found: dict[tuple[str, str], list[str]] = {}
    for layer in layers:
        for package, paths in layer.claims.items():
            for path, signature in paths.items():
                earlier, theirs = claimed.get(path, (package, signature))
                # One of the same name has taken its place, in a cell that extends another.
                if theirs != signature and earlier != package:
                    found.setdefault((package, earlier), []).append(f"/{path}")
                claimed[path] = package, signature
    return [Conflict(winner, loser, sorted(paths)) for (winner, loser), paths in sorted(found.items())]
