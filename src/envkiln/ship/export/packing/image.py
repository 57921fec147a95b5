"""The image and the helpers that an export format is given."""

import shlex
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property

from envkiln.base.archives.entry import BadArchive, Tree, file
from envkiln.base.archives.read import read_archive
from envkiln.base.archives.spool import Spool
from envkiln.base.archives.trees import stacked
from envkiln.base.progress import Reporter
from envkiln.image.archive import damaged_layer, require_intact
from envkiln.image.oci import Blob, Image
from envkiln.sandbox.interface import SUPPLIED
from envkiln.store.cache import Cache

_LAYERS_AT_ONCE = 4


@dataclass(frozen=True)
class ImageToExport:
    name: str
    """The image's name, as REPOSITORY:TAG."""
    image: Image
    cache: Cache
    reporter: Reporter
    stack: ExitStack
    """An `ExitStack` that keeps the image's unpacked temporary files until every export format is written."""

    @cached_property
    def tree(self) -> Tree:
        """Return the merged layers, plus empty files for a runtime to mount over, since the root will be read-only."""
        scratch = self.stack.enter_context(self.cache.scratch())
        spools = [self.stack.enter_context(Spool(scratch)) for _ in self.image.layers]
        with ThreadPoolExecutor(_LAYERS_AT_ONCE) as pool:
            layers = list(pool.map(_verified_tree, self.image.layers, spools))
        return dict.fromkeys(SUPPLIED, file(b"")) | stacked(layers)

    @property
    def start_script(self) -> str:
        """Return shell lines that start the image as Docker does: arguments replace the command, not the entrypoint."""
        entrypoint = self.image.settings.get("Entrypoint") or []
        command = self.image.settings.get("Cmd") or ([] if entrypoint else ["/bin/sh"])
        return f'[ $# -gt 0 ] || set -- {shlex.join(command)}\n{shlex.join(["exec", *entrypoint])} "$@"\n'


def _verified_tree(layer: Blob, spool: Spool) -> Tree:
    """Verify a layer's digest and unpack it. The cache's unpacked copies are not used, since they can't be verified."""
    require_intact(layer)
    try:
        return read_archive(layer.path, layer.media_type, spool)
    except BadArchive as error:
        raise damaged_layer(layer, str(error)) from None


def exports(variables: Mapping[str, str]) -> str:
    """Return shell lines that export the variables literally. Names that a shell can't set are left out."""
    settable = (name for name in variables if name.isidentifier() and name.isascii())
    return "".join(f"export {name}={shlex.quote(variables[name])}\n" for name in settable)
