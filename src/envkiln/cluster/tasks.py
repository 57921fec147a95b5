"""A layer as work for a node, which has no network and a cache of its own.

All that the node shares with us is the project's folder. Inputs go through an exchange there as a vendored
copy, and layers travel both ways as a shared cache.
"""

import socket
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from envkiln.cache.remotes import Remotes
from envkiln.errors import EnvkilnError, InputError, Origin
from envkiln.lock.model import Lock
from envkiln.plan.plan import plan
from envkiln.plan.recipes import Foreign, Recipe
from envkiln.progress import Reporter
from envkiln.project import Project


@dataclass(frozen=True)
class Failure:
    """An `EnvkilnError` in a form that survives pickling."""

    cause: str
    hint: str
    origin: Origin | None
    is_of_input: bool

    def as_error(self) -> EnvkilnError:
        return (InputError if self.is_of_input else EnvkilnError)(self.cause, hint=self.hint, origin=self.origin)


@dataclass(frozen=True)
class Order:
    """What a node is sent. It plans the cell itself, since recipes hold paths of the host that planned them."""

    matrix: Path
    cell: str
    platform: str
    lock: str
    key: str
    cores: int
    exchange: Path

    def __call__(self) -> Failure | None:
        remotes = Remotes(vendor=str(self.exchange), offline=True, shared_cache=str(self.exchange))
        with tempfile.TemporaryDirectory(prefix="envkiln-") as folder:
            project = Project(self.matrix, cache=folder, remotes=remotes, reporter=_Log())
            try:
                # Logs must outlive the node's cache.
                (project.cache.own / "logs").symlink_to(self.exchange.with_name("logs"))
                self._make(project)
            except OSError as error:
                return Failure(f"on {socket.gethostname()}: {error}", "check the node's $TMPDIR", None, False)
            except EnvkilnError as error:
                hint = error.hint.replace(folder, str(self.exchange.parent))
                return Failure(error.cause, hint, error.origin, isinstance(error, InputError))
        return None

    def _make(self, project: Project) -> None:
        cell, lock = project.cell(self.cell, self.platform), Lock.model_validate_json(self.lock)
        kiln = project.kiln(cell, lock, self.cores)
        recipes = (each for top in plan(cell, lock, kiln.fetcher.base) for each in (top, *layers_under(top)))
        if not (recipe := next((each for each in recipes if each.key == self.key), None)):
            raise cell.error("changed while its jobs waited", hint="build again")
        kiln.layers((recipe,))


def made_with(recipe: Recipe) -> Iterator[Recipe]:
    """The recipe, and the tools that are put together wherever it is made."""
    yield recipe
    for each in recipe.beneath:
        if not each.ships:
            yield from made_with(each)


def layers_under(recipe: Recipe) -> list[Recipe]:
    """The layers of ours that a recipe is made on."""
    found = (each for own in made_with(recipe) for each in own.beneath if each.ships and not isinstance(each, Foreign))
    return list({each.key: each for each in found}.values())


class _Log(Reporter):
    def warn(self, message: str) -> None:
        print(f"warning: {message}", flush=True)
