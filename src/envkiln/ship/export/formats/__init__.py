"""Each file here is one export format, found by its name.

It defines `SUFFIX` and `write(source, path)` at module level. `source.image` is the image.
"""

from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from envkiln.base.plugins import plugin, plugin_names

if TYPE_CHECKING:
    from envkiln.ship.export.packing.image import ImageToExport


class Format(Protocol):
    """The interface of an export format's module.

    A format that is cheap to generate may also define `chunks(source)`, which yields the file's bytes. An existing file
    is then checked against those bytes, and not only against the release manifest.
    """

    SUFFIX: str

    def write(self, source: "ImageToExport", path: Path) -> None:
        """Create the file. One image must always give the same bytes, or it is uploaded again each time."""


def format_names() -> list[str]:
    return plugin_names(__name__)


def format_named(name: str) -> Format:
    return plugin(__name__, name)
