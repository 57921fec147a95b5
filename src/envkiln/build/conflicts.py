"""Finds the paths that two packages claim with different bytes. The one that is applied later wins."""

import json
from collections.abc import Sequence
from typing import NamedTuple

from envkiln.cache.store import Cache
from envkiln.hashing import fingerprint
from envkiln.layers.store import Layer


class Conflict(NamedTuple):
    winner: str
    loser: str
    paths: list[str]

    def __str__(self) -> str:
        more = f" and {len(self.paths) - 1} more" if len(self.paths) > 1 else ""
        return f"{self.winner} and {self.loser} both have {self.paths[0]}{more}; {self.winner}'s is kept"


def conflicts_among(layers: Sequence[Layer], cache: Cache) -> list[Conflict]:
    key = f"conflicts-{fingerprint([layer.blob.diff_id for layer in layers])}"
    note = cache.ensure("notes", key, lambda to: to.write_text(json.dumps(_find(layers))))
    return [Conflict(*each) for each in json.loads(note.read_bytes())]


def _find(layers: Sequence[Layer]) -> list[Conflict]:
    claimed: dict[str, tuple[str, str]] = {}
    found: dict[tuple[str, str], list[str]] = {}
    for layer in layers:
        for package, paths in layer.claims.items():
            for path, signature in paths.items():
                earlier, theirs = claimed.get(path, (package, signature))
                if theirs != signature:
                    found.setdefault((package, earlier), []).append(f"/{path}")
                claimed[path] = package, signature
    return [Conflict(winner, loser, sorted(paths)) for (winner, loser), paths in sorted(found.items())]
