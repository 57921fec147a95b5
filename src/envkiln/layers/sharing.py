"""Copies layers between this host's cache and a shared cache."""

from contextlib import suppress
from pathlib import Path

from envkiln.base.progress import Reporter
from envkiln.image.oci import Blob
from envkiln.layers.cached import CachedLayer, LayerNotes, read_layer, write_layer
from envkiln.store.cache import Cache
from envkiln.store.shared_cache import SharedCache


class _Absent(Exception):
    pass


def download_layer(shared: SharedCache, key: str, cache: Cache, reporter: Reporter, label: str) -> CachedLayer | None:
    def fetch(folder: Path) -> None:
        folder.mkdir()
        if not (record := shared.record(name := _name(key))):
            raise _Absent
        with reporter.task(f"fetch the layer of {label} from the shared cache"):
            if not shared.fetch_blob(name, record["blob"]["digest"], folder / "blob"):
                raise _Absent
        write_layer(Blob(folder / "blob", **record["blob"]), LayerNotes(**record["notes"]), record["claims"])

    with suppress(_Absent):
        return read_layer(cache.ensure("layers", key, fetch))
    return None


def upload_layer(shared: SharedCache, key: str, layer: CachedLayer) -> None:
    if shared.wants(_name(key), layer.blob.digest):
        record = {"blob": layer.blob.described, "notes": vars(layer.notes), "claims": layer.claims}
        shared.keep(_name(key), record, {layer.blob.digest: layer.blob.path})


def _name(key: str) -> str:
    return f"layers/{key}"
