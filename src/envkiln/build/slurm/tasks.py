"""A layer as work for a node, which has no network and a cache of its own.

All that the node shares with us is the project's folder. Inputs go through an exchange there as a vendored
copy, and layers travel both ways as a shared cache.
"""

import signal
import socket
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from envkiln.base.errors import EnvkilnError
from envkiln.base.progress import Reporter
from envkiln.build.assemble import CellBuild
from envkiln.layers.job import CommandFailed
from envkiln.lock.locks import open_matrix
from envkiln.model.lock import Lock
from envkiln.plan.recipes import BaseLayer, Recipe
from envkiln.store.cache import Cache
from envkiln.store.remotes import Remotes
from envkiln.store.shared_cache import shared_cache_of


@dataclass(frozen=True)
class LayerRequest:
    """What a node is sent. It plans the cell itself, since recipes hold paths of the host that planned them."""

    matrix: Path
    cell: str
    platform: str
    lock: str
    key: str
    cores: int
    exchange: Path

    def __call__(self) -> EnvkilnError | None:
        remotes = Remotes(vendor=str(self.exchange), offline=True, shared_cache=str(self.exchange))
        with tempfile.TemporaryDirectory(prefix="envkiln-") as folder:
            cache = Cache(Path(folder), remotes)
            try:
                # Logs must outlive the node's cache.
                (cache.own / "logs").symlink_to(self.exchange.with_name("logs"))
                self._make(cache)
            except OSError as error:
                return EnvkilnError(f"on {socket.gethostname()}: {error}", hint="check the node's $TMPDIR")
            except EnvkilnError as error:
                # Slurm signals every process of a job that it ends, so a command may die first. It is tried again.
                if isinstance(error, CommandFailed) and error.status == 128 + signal.SIGTERM:
                    return None
                error.hint = error.hint.replace(folder, str(self.exchange.parent))
                return error
        return None

    def _make(self, cache: Cache) -> None:
        lock, reporter = Lock.model_validate_json(self.lock), _Log()
        cell = open_matrix(self.matrix)[0].cell(self.cell, self.platform)
        cell = cell.in_edition(lock.edition).taking_from_pypi(lock.from_pypi)
        build = CellBuild(cell, lock, cache, reporter, self.cores, shared_cache_of(cache, reporter))
        recipes = (recipe for top in build.recipes for recipe in (top, *layers_under(top)))
        if not (recipe := next((recipe for recipe in recipes if recipe.key == self.key), None)):
            raise cell.error("changed while its jobs waited", hint="build again")
        # The exchange lies in the project's own folder, so nothing leaves by it.
        replace(build.provider, withheld=None).layers((recipe,))


def made_with(recipe: Recipe) -> Iterator[Recipe]:
    """The recipe, and the tools that are put together wherever it is made."""
    yield recipe
    for lower in recipe.beneath:
        if not lower.ships:
            yield from made_with(lower)


def layers_under(recipe: Recipe) -> list[Recipe]:
    """The layers of ours that a recipe is made on."""
    found = (
        lower for own in made_with(recipe) for lower in own.beneath if lower.ships and not isinstance(lower, BaseLayer)
    )
    return list({recipe.key: recipe for recipe in found}.values())


class _Log(Reporter):
    def warn(self, message: str) -> None:
        print(f"warning: {message}", flush=True)
