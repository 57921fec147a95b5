"""What a format has at hand while it writes one image."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from envkiln.base.archives.entry import Tree, file
from envkiln.base.progress import Reporter
from envkiln.image.oci import Image
from envkiln.image.unpacked import image_root
from envkiln.sandbox.bubblewrap import SUPPLIED
from envkiln.store.cache import Cache


@dataclass(frozen=True)
class ImageToExport:
    name: str
    """REPOSITORY:TAG"""
    image: Image
    cache: Cache
    reporter: Reporter

    @cached_property
    def tree(self) -> Tree:
        """The layers as one, and the files that a runtime mounts over and can't create in a read-only root."""
        return dict.fromkeys(SUPPLIED, file(b"")) | image_root(self.image, self.cache, self.reporter).tree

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
