"""Checks whether a lock's models and downloaded files still match what its cell requests."""

from collections.abc import Iterator

from envkiln.base.hashing import fingerprint
from envkiln.base.secrets import without_passwords
from envkiln.model.lock import Download, Lock, LockedModel
from envkiln.spec.cell import Cell
from envkiln.spec.downloads import WantedFile, wanted_files, wanted_models
from envkiln.spec.language.hub_model import HubModel


def download_changes(cell: Cell, lock: Lock) -> Iterator[str]:
    models = {model.repo: model for model in lock.models}
    for model in wanted_models(cell):
        if not (pin := models.pop(model.repo, None)):
            yield f"it lacks the model {model.repo}"
        elif not has_what_is_asked(pin, model):
            yield f"the model {model.repo} changed"
    yield from (f"the model {repo} was removed" for repo in models)
    files = {file.path: file for file in lock.downloads}
    for wanted in wanted_files(cell):
        if not (file := files.pop(wanted.path, None)):
            yield f"it lacks the download {wanted.path}"
        elif not is_pin_of(file, lock, wanted):
            yield f"the download {wanted.path} changed"
    yield from (f"the download {path} was removed" for path in files)


def has_what_is_asked(pin: LockedModel, model: HubModel) -> bool:
    return (pin.revision, set(pin.only)) == (model.revision, set(model.only))


def is_pin_of(pin: Download, lock: Lock, wanted: WantedFile) -> bool:
    address = lock.basis and lock.basis.download_addresses.get(pin.path)
    return address == address_hash(wanted) and wanted.file.sha256 in (None, pin.sha256)


def address_hash(wanted: WantedFile) -> str:
    """Return a hash of a download's URL, without its password and with its variables unexpanded.

    The query string is included, because it may select the file.
    """
    return fingerprint(without_passwords(wanted.url))[:16]
