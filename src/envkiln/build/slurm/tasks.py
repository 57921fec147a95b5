"""Builds one layer on a cluster node, which has no network and uses a cache of its own.

The node shares only the project's folder with this host. An exchange folder there serves as a vendored copy for inputs,
and as a shared cache for passing layers in both directions.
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
    """A Slurm job that builds one layer of a cell.

    The node derives the layer's recipe from the matrix and lock again, since recipes contain the submitting host's
    paths.
    """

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
                # The node's cache is temporary, so write logs to the shared folder.
                (cache.own / "logs").symlink_to(self.exchange.with_name("logs"))
                self._make(cache)
            except OSError as error:
                return EnvkilnError(f"on {socket.gethostname()}: {error}", hint="check the node's $TMPDIR")
            except EnvkilnError as error:
                # When Slurm ends a job it signals every process, so the command may die first. Report no error, so that
                # the job is retried.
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
            raise cell.error("changed while its jobs waited in Slurm's queue", hint="build again")
        # The exchange is inside the project's folder, so layers can go there without waiting for the gate.
        replace(build.provider, withheld=None).layers((recipe,))


def made_with(recipe: Recipe) -> Iterator[Recipe]:
    """Yield `recipe` and the layers under it that are needed only to build it, and are not part of the image.

    All of these must be assembled on the same machine.
    """
    yield recipe
    for lower in recipe.beneath:
        if not lower.ships:
            yield from made_with(lower)


def layers_under(recipe: Recipe) -> list[Recipe]:
    """Return the image layers that `recipe` is built on, except those of a base image."""
    found = (
        lower for own in made_with(recipe) for lower in own.beneath if lower.ships and not isinstance(lower, BaseLayer)
    )
    return list({recipe.key: recipe for recipe in found}.values())


class _Log(Reporter):
    def warn(self, message: str) -> None:
        print(f"warning: {message}", flush=True)
