"""What a format has at hand while it writes one image."""

import shlex
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property

from envkiln.base.archives.entry import Tree, file
from envkiln.base.progress import Reporter
from envkiln.image.oci import Image
from envkiln.sandbox.bubblewrap import SUPPLIED
from envkiln.ship.export.packing.files import verified_tree
from envkiln.store.cache import Cache


@dataclass(frozen=True)
class ImageToExport:
    name: str
    """REPOSITORY:TAG"""
    image: Image
    cache: Cache
    reporter: Reporter
    stack: ExitStack
    """Holds the unpacked files until every format is written."""

    @cached_property
    def tree(self) -> Tree:
        """The layers as one, and the files that a runtime mounts over and can't create in a read-only root."""
        scratch = self.stack.enter_context(self.cache.scratch())
        return dict.fromkeys(SUPPLIED, file(b"")) | verified_tree(self.image, scratch, self.stack)

    @property
    def start_script(self) -> str:
        """Shell lines that start the image as Docker does: arguments replace its command, not its entrypoint."""
        entrypoint = self.image.settings.get("Entrypoint") or []
        command = self.image.settings.get("Cmd") or ([] if entrypoint else ["/bin/sh"])
        return f'[ $# -gt 0 ] || set -- {shlex.join(command)}\n{shlex.join(["exec", *entrypoint])} "$@"\n'


def exports(variables: Mapping[str, str]) -> str:
    """Shell lines that set variables to exactly these values. A name that no shell can set is left out."""
    settable = (name for name in variables if name.isidentifier() and name.isascii())
    return "".join(f"export {name}={shlex.quote(variables[name])}\n" for name in settable)
