"""Decides whether a cell's image is missing, stale or current. Every command uses this one answer."""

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
    """The last built image, or None if it is missing."""


@dataclass(frozen=True)
class BuiltImages:
    """The images in a layout, compared with the current specs, locks and local files."""

    layout: Layout
    locks: Locks
    cache: Cache
    reporter: Reporter

    def status(self, cell: Cell, rebuild: Callable[[], Image] | None = None) -> ImageStatus:
        """Return whether the cell's image is missing, stale or current.

        A build stores the hash of its inputs next to the image. An image that another program copied in has no such
        hash. That image is compared with the result of `rebuild` if given, and otherwise judged by the spec and lock
        that it contains.
        """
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
        """Return whether the hash of the cell's current inputs is in `hashes`, without building or downloading."""
        lock = self._matching_lock(cell)
        return lock is not None and inputs_hash(cell, lock, read_local_inputs(cell, lock)) in hashes

    def current(self, cell: Cell, rebuild: Callable[[], Image] | None = None) -> Image:
        """Return the cell's image with all of its layers. Raise `InputError` if the image is missing or stale."""
        return self._whole(cell, self.outline(cell, rebuild))

    def outline(self, cell: Cell, rebuild: Callable[[], Image] | None = None) -> Image:
        """Return the cell's image without downloading layers from registries.

        Raise `InputError` if missing or stale.
        """
        state, image = self.status(cell, rebuild)
        if not image or state == "stale":
            raise self._stale(cell) if image else self._missing(cell)
        return image

    def last(self, cell: Cell, *, but_for_files: bool = False) -> Image:
        """Return the cell's last built image. Raise `InputError` if it is missing, and warn if it is stale.

        With `but_for_files`, don't warn if only the user's files have changed, and not the spec or lock.
        """
        state, image = self.status(cell)
        if not image:
            raise self._missing(cell)
        if state == "stale" and not (but_for_files and self.agrees_with_its_records(cell, image)):
            self.reporter.warn(f"{self._stale(cell).cause}; using the earlier image")
        return self._whole(cell, image)

    def if_current(self, cell: Cell) -> Image | None:
        """Return the cell's image if it is current, and otherwise None. Warn if a stale image is ignored."""
        state, image = self.status(cell)
        if state == "stale":
            self.reporter.warn(
                f"the image of {cell.name} does not match its spec and lock, and is ignored; build it again"
            )
        return self._whole(cell, image) if image and state == "current" else None

    def changed_since(self, release: Release, cells: Sequence[Cell]) -> list[Cell]:
        """Return the cells that have changed since `release`. If one architecture of a cell has changed, all count."""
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
        """Return whether the spec and lock stored in `image` are the cell's current ones. True if it stores none."""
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
    """Return a hash of everything that determines a reproducible cell's digest: its recipes and its image settings.

    The base image is not downloaded, since the lock has its digest.
    """
    recipes = [recipe.key for recipe in plan(cell, lock, local)]
    if (extended := cell.parent_cell) and (parent := cell.parent):
        recipes.append(inputs_hash(extended, parent.lock, read_local_inputs(extended, parent.lock)))
    return fingerprint(lock.base, recipes, compression_of(cell, lock), image_config(cell, lock, None, (), {}))
