"""The one answer to "is this image current?", for every command."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from envkiln.base.errors import InputError, shown
from envkiln.base.formatting import listed
from envkiln.base.hashing import fingerprint
from envkiln.base.log import log
from envkiln.base.progress import Reporter
from envkiln.build.changed_files import changed_files
from envkiln.build.config import image_config
from envkiln.build.inherited import InheritedLayers, published_layers
from envkiln.image.build_labels import unlabelled
from envkiln.image.layout import Layout
from envkiln.image.oci import Image
from envkiln.image.own_records import own_records
from envkiln.lock.locks import Locks, lock_state
from envkiln.model.lock import Lock
from envkiln.model.release import Release
from envkiln.plan.plan import plan
from envkiln.plan.records import image_records
from envkiln.spec.cell import Cell
from envkiln.spec.compression import compression_of
from envkiln.spec.local_inputs import LocalInputs, read_local_inputs
from envkiln.store.cache import Cache


class ImageStatus(NamedTuple):
    state: Literal["missing", "stale", "current"]
    image: Image | None = None
    """What was last built, unless it is missing."""


@dataclass(frozen=True)
class BuiltImages:
    """A layout, held against the specs, locks and local files as they are now."""

    layout: Layout
    locks: Locks
    cache: Cache
    reporter: Reporter

    def status(self, cell: Cell, rebuild: Callable[[], Image] | None = None) -> ImageStatus:
        """A build notes the hash of its inputs beside the image. One that another program copied in has no such
        note. It is compared with what `rebuild` gives, if the caller needs proof, and else with its own records."""
        if not (image := in_layout(self.layout, cell)):
            status = ImageStatus("missing")
        else:
            if noted := self.layout.inputs_of(image):
                is_current = self.has_inputs(cell, noted)
            else:
                plain = unlabelled(image)
                is_current = rebuild().digest == plain.digest if rebuild else self.agrees_with_its_records(cell, image)
            status = ImageStatus("current" if is_current else "stale", image)
        log.debug("the image of %s for %s is %s", cell.name, cell.platform, status.state)
        return status

    def has_inputs(self, cell: Cell, hashes: Collection[str]) -> bool:
        """Whether a build would now start from one of these. It builds and downloads nothing."""
        lock = self._matching_lock(cell)
        return lock is not None and inputs_hash(cell, lock, read_local_inputs(cell, lock)) in hashes

    def current(self, cell: Cell, rebuild: Callable[[], Image] | None = None) -> Image:
        """Refuses a missing or stale image."""
        return self._whole(cell, self.outline(cell, rebuild))

    def outline(self, cell: Cell, rebuild: Callable[[], Image] | None = None) -> Image:
        """Likewise, and without fetching the layers that it extends or has borrowed."""
        state, image = self.status(cell, rebuild)
        if not image or state == "stale":
            raise self._stale(cell) if image else self._missing(cell)
        return image

    def last(self, cell: Cell, *, but_for_files: bool = False) -> Image:
        """Refuses a missing image, and warns of a stale one. With `but_for_files`, only its spec and lock count."""
        state, image = self.status(cell)
        if not image:
            raise self._missing(cell)
        if state == "stale" and not (but_for_files and self.agrees_with_its_records(cell, image)):
            self.reporter.warn(f"{self._stale(cell).cause}; this is the earlier image")
        return self._whole(cell, image)

    def if_current(self, cell: Cell) -> Image | None:
        """Ignores a stale image, with a warning: its files say nothing of the next build's."""
        state, image = self.status(cell)
        if state == "stale":
            self.reporter.warn(
                f"the image of {cell.name} does not match its spec and lock, and is ignored; build it again"
            )
        return self._whole(cell, image) if image and state == "current" else None

    def changed_since(self, release: Release, cells: Sequence[Cell]) -> list[Cell]:
        """A cell's platforms are published together, so they change together."""
        released = ((cell, release.image(cell.name, cell.platform.name)) for cell in cells)
        changed = {cell.name for cell, image in released if not (image and self.has_inputs(cell, [image.inputs]))}
        return [cell for cell in cells if cell.name in changed]

    def _whole(self, cell: Cell, image: Image) -> Image:
        if all(layer.path.exists() for layer in image.layers):
            return image
        with self.reporter.task(f"fetch the layers of {cell.name} that are in a registry"):
            self.layout.put(cell.name, InheritedLayers(cell, self.cache).whole(image))
        return image

    def agrees_with_its_records(self, cell: Cell, image: Image) -> bool:
        """An image that holds none is taken on trust."""
        if not (held := own_records(image)):
            return True
        lock = self._matching_lock(cell)
        return lock is not None and held == image_records(cell, lock)

    def _matching_lock(self, cell: Cell) -> Lock | None:
        lock = self.locks.read(cell)
        return lock if lock_state(cell, lock) == "current" else None

    def _missing(self, cell: Cell) -> InputError:
        cause = f"is not in {shown(self.layout.path)} for {cell.platform}"
        return cell.error(cause, hint=f"build it with `envkiln build {cell.name}`")

    def _stale(self, cell: Cell) -> InputError:
        try:
            lock = self.locks.current(cell)
        except InputError as error:
            return error
        image = in_layout(self.layout, cell)
        changed = changed_files(self.cache, self.layout, cell, image, read_local_inputs(cell, lock)) if image else []
        cause = f"has changed since it was built for {cell.platform}" + (f" ({listed(changed, 3)})" if changed else "")
        return cell.error(cause, hint=f"run `envkiln build {cell.name}`")


def in_layout(layout: Layout, cell: Cell) -> Image | None:
    return layout.get(cell.name, cell.platform.name, may_lack=published_layers(cell))


def inputs_hash(cell: Cell, lock: Lock, local: LocalInputs) -> str:
    """Of all that decides a reproducible cell's digest: the layers' recipes, and the settings beside them.
    A base image is not fetched for it, since the lock has its digest."""
    recipes = [recipe.key for recipe in plan(cell, lock, local)]
    if (extended := cell.parent_cell) and (parent := cell.parent):
        recipes.append(inputs_hash(extended, parent.lock, read_local_inputs(extended, parent.lock)))
    return fingerprint(lock.base, recipes, compression_of(cell, lock), image_config(cell, lock, None, (), {}))
