"""Adds a cell's models and downloaded files to its lock, keeping each old pin that still matches."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING

from envkiln.base.once import Once
from envkiln.lock.downloads.files import pin_file
from envkiln.lock.downloads.weights import loadable_formats
from envkiln.lock.staleness.downloads import address_hash, has_what_is_asked, is_pin_of
from envkiln.lock.staleness.request import Update
from envkiln.model.lock import Download, Lock, LockedModel, ModelChoice
from envkiln.spec.cell import Cell
from envkiln.spec.downloads import WantedFile, wanted_files, wanted_models
from envkiln.spec.language.hub_model import HubModel
from envkiln.store.cache import Cache

if TYPE_CHECKING:
    from envkiln.lock.downloads.models import ModelPinner


@dataclass
class DownloadPinner:
    cell: Cell
    old: Lock | None
    """The lock whose pins may be reused. It may belong to a sibling cell."""
    update: Update
    cache: Cache
    once: Once

    def check(self) -> None:
        """Raise an error for an invalid model or download before the slow solve starts.

        The servers' answers are remembered, so pinning these files later doesn't repeat the requests.
        """
        if not self.cell.rules.downloads:
            self._refuse_any()
        for model in wanted_models(self.cell):
            pin, _ = self._earlier(model)
            if not (pin and has_what_is_asked(pin, model)):
                self._models.listing(model, pin.commit if pin else None)
        for wanted in wanted_files(self.cell):
            self._file(wanted)

    def completed(self, lock: Lock) -> Lock:
        """Return the lock with its models and downloads pinned.

        The lock's packages decide which weight format is used.
        """
        formats = loadable_formats({one.name for one in (*lock.conda, *lock.provided, *lock.beside_conda)})
        models = [self._model(model, () if model.only else formats) for model in wanted_models(self.cell)]
        files = wanted_files(self.cell)
        basis = {
            "model_choices": {pin.repo: choice for pin, choice in models},
            "download_addresses": {wanted.path: address_hash(wanted) for wanted in files},
        }
        changes: dict[str, object] = {
            "models": tuple(pin for pin, _ in models),
            "downloads": tuple(map(self._file, files)),
            "basis": lock.basis and lock.basis.model_copy(update=basis),
        }
        if lock.extends and self.cell.inherits_layers and (parent := self.cell.parent):
            inherited = {"models": parent.lock.all_models, "downloads": parent.lock.all_downloads}
            changes["extends"] = lock.extends.model_copy(update=inherited)
        return lock.model_copy(update=changes)

    @cached_property
    def _models(self) -> "ModelPinner":
        # The hub's client takes half a second to import.
        from envkiln.lock.downloads.models import ModelPinner

        return ModelPinner(self.cache, self.once)

    def _model(self, model: HubModel, formats: tuple[str, ...]) -> tuple[LockedModel, ModelChoice]:
        pin, choice = self._earlier(model)
        if pin and choice and has_what_is_asked(pin, model) and choice.formats == formats:
            return pin, choice
        return self._models.pin(model, pin.commit if pin else None, formats)

    def _earlier(self, model: HubModel) -> tuple[LockedModel | None, ModelChoice | None]:
        """Return a model's pin from the old lock or the parent's lock, or (None, None) if it must be pinned afresh.

        `--update` discards the cell's own pin, but never one that comes from the parent.
        """
        own, inherited = _pin_in(self.old, model), _pin_in(parent.lock if (parent := self.cell.parent) else None, model)
        if inherited[0]:
            return own if own[0] and own[0].commit == inherited[0].commit else inherited
        return (None, None) if model.repo in self.update else own

    def _file(self, wanted: WantedFile) -> Download:
        for pin in self.old.downloads if self.old and wanted.path not in self.update else ():
            if self.old and pin.path == wanted.path and is_pin_of(pin, self.old, wanted):
                return pin
        question = ("download", wanted.path, wanted.url, wanted.file.sha256)
        return self.once.get(question, partial(pin_file, wanted, self.cache))

    def _refuse_any(self) -> None:
        cell = self.cell
        for line in (*(model.repo for model in cell.spec.models), *cell.spec.downloads):
            where = " in the parent's project" if cell.extends and not cell.parent_cell else ""
            cause = f"is locked in edition {cell.edition}, which doesn't support `models`, or `files` with a `url`"
            raise cell.error(cause, hint=f"run `envkiln lock --upgrade`{where}", at=line)


def _pin_in(lock: Lock | None, model: HubModel) -> tuple[LockedModel | None, ModelChoice | None]:
    for pin in reversed(lock.all_models if lock else ()):
        if lock and (pin.repo, pin.revision) == (model.repo, model.revision):
            return pin, lock.basis.model_choices.get(pin.repo) if lock.basis else None
    return None, None
