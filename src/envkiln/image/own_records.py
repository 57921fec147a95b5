"""Reads the copies of the spec and the lock that an envkiln image has in its top layer."""

import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from envkiln.base.archives.entry import BadArchive
from envkiln.base.archives.read import read_archive
from envkiln.base.archives.spool import Spool
from envkiln.image.oci import Blob, Image
from envkiln.model.paths import RECORDS

_LARGEST_RECORDS_LAYER = 4 << 20


def own_records(image: Image, fetched: Callable[[Blob], Blob] = Blob.here) -> dict[str, str]:
    """Return the text of the spec and the lock in an image's /usr/share/envkiln, by path.

    Return {} if another tool built the image.
    """
    if not image.layers or image.layers[-1].size > _LARGEST_RECORDS_LAYER:
        return {}
    top = fetched(image.layers[-1])
    with suppress(BadArchive), Spool(Path(tempfile.gettempdir())) as spool:
        files = ((path, entry) for path, entry in read_archive(top.path, top.media_type, spool).items() if entry.size)
        return {path: entry.read().decode(errors="replace") for path, entry in files if path.startswith(f"{RECORDS}/")}
    return {}
