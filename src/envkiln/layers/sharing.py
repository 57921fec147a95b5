"""Carries layers between this host's cache and a shared one."""

from contextlib import suppress
from pathlib import Path

from envkiln.cache.shared import SharedCache
from envkiln.cache.store import Cache
from envkiln.layers.store import Layer, Notes, read_layer, write_layer
from envkiln.oci.image import Blob
from envkiln.progress import Reporter


class _Absent(Exception):
    pass


def borrow(shared: SharedCache, key: str, cache: Cache, reporter: Reporter, label: str) -> Layer | None:
    def fetch(folder: Path) -> None:
        folder.mkdir()
        if not (record := shared.record(name := _name(key))):
            raise _Absent
        with reporter.task(f"take the layer of {label}"):
            if not shared.fetch_blob(name, record["blob"]["digest"], folder / "blob"):
                raise _Absent
        write_layer(Blob(folder / "blob", **record["blob"]), Notes(**record["notes"]), record["claims"])

    with suppress(_Absent):
        return read_layer(cache.ensure("layers", key, fetch))
    return None


def lend(shared: SharedCache, key: str, layer: Layer) -> None:
    if shared.wants(_name(key), layer.blob.digest):
        record = {"blob": layer.blob.described, "notes": vars(layer.notes), "claims": layer.claims}
        shared.keep(_name(key), record, {layer.blob.digest: layer.blob.path})


def _name(key: str) -> str:
    return f"layers/{key}"
