"""Lists the licences of models, as their model cards stated them at lock time."""

from collections.abc import Iterator
from contextlib import suppress

from envkiln.image.oci import Image
from envkiln.image.own_records import own_records
from envkiln.judge.scan.licences.spdx import PackageLicence
from envkiln.model.lock import Lock, LockedModel
from envkiln.model.paths import RECORDS

_SAYS_NOTHING = (None, "unknown", "other")


def licence_of(model: LockedModel) -> PackageLicence:
    declared = () if model.license in _SAYS_NOTHING else tuple(str(model.license).split(" AND "))
    return PackageLicence("model", model.repo, model.commit[:12], declared)


def licences_of_downloads(lock: Lock) -> Iterator[PackageLicence]:
    """Yield the licences of the lock's models and downloaded files. A file from a `url` declares no licence."""
    yield from map(licence_of, lock.all_models)
    yield from (PackageLicence("download", file.path, "") for file in lock.all_downloads)


def licences_of_downloads_in(image: Image) -> list[PackageLicence]:
    """Return the licences of models and downloads, from the image's copy of its lock.

    Return none if envkiln didn't build the image.
    """
    with suppress(KeyError, FileNotFoundError, ValueError):
        return list(licences_of_downloads(Lock.model_validate_json(own_records(image)[f"{RECORDS}/lock.json"])))
    return []
