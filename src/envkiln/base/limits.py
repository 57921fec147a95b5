"""The limits on what envkiln reads. Each is above what real projects bring, and docs/scaling.md lists them."""

from collections.abc import Iterable, Iterator, Sized
from pathlib import Path
from typing import TypeVar

from envkiln.base.errors import InputError, Origin

S = TypeVar("S", bound=Sized)

ENTRIES_OF_AN_ARCHIVE = 1_000_000
ENTRIES_OF_AN_IMAGE = 2_000_000
NAMES_OF_AN_ARCHIVE_MB = 250
LONGEST_PATH = 4096
LAYERS_OF_AN_IMAGE = 1000
LOCK_MB = 20
RELEASE_MB = 250

_FEWER_FILES = "keep data with so many files in a volume, or pack it into a few large files"


class TooLarge(InputError):
    """The input is over a limit. It may well be whole, so it stays in the cache, and a second try won't help."""

    def __init__(self, cause: str, hint: str = _FEWER_FILES, origin: Origin | None = None) -> None:
        super().__init__(cause, hint=hint, origin=origin)


def too_many_entries() -> TooLarge:
    return TooLarge(f"an archive or a layer has more than {ENTRIES_OF_AN_ARCHIVE:,} entries")


def counted_layers(layers: Iterable[S]) -> Iterator[S]:
    """Pass on the listings of an image's layers, and stop as soon as they have too many entries together."""
    entries = 0
    for layer in layers:
        if (entries := entries + len(layer)) > ENTRIES_OF_AN_IMAGE:
            raise TooLarge(f"the image's layers have more than {ENTRIES_OF_AN_IMAGE:,} entries")
        yield layer


def read_at_most(path: Path, largest_mb: int) -> bytes:
    """Read a file whole, unless it is too large. A device or a pipe states no size, so it is read up to the limit."""
    most, data = largest_mb * 10**6, bytearray()
    with path.open("rb") as file:
        is_too_large = path.stat().st_size > most
        while not is_too_large and (chunk := file.read(1 << 20)):
            data += chunk
            is_too_large = len(data) > most
    if is_too_large:
        raise TooLarge(f"the file is over {largest_mb} MB", "check that it is the right one", Origin(path))
    return bytes(data)
