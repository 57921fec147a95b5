"""Size limits on envkiln's inputs. Each is above what real projects need, and docs/reference/limits.md lists them."""

from collections.abc import Iterable, Iterator, Sized
from pathlib import Path
from typing import TypeVar

from envkiln.base.errors import Origin, OverLimit

S = TypeVar("S", bound=Sized)

ENTRIES_OF_AN_ARCHIVE = 1_000_000
ENTRIES_OF_AN_IMAGE = 2_000_000
NAMES_OF_AN_ARCHIVE_MB = 250
LONGEST_PATH = 4096
LAYERS_OF_AN_IMAGE = 1000
LOCK_MB = 20
RELEASE_MB = 250

_FEWER_FILES = "keep data with so many files in a volume, or pack it into a few large files"


class TooLarge(OverLimit):
    """An error for an input that exceeds a limit.

    The input isn't damaged, so it stays cached and is not fetched again.
    """

    def __init__(self, cause: str, hint: str = _FEWER_FILES, origin: Origin | None = None) -> None:
        super().__init__(cause, hint=hint, origin=origin)


def too_many_entries() -> TooLarge:
    return TooLarge(f"an archive or a layer has more than {ENTRIES_OF_AN_ARCHIVE:,} entries")


def counted_layers(layers: Iterable[S]) -> Iterator[S]:
    """Yield the file listings of an image's layers, and raise `TooLarge` once they have too many entries in total."""
    entries = 0
    for layer in layers:
        if (entries := entries + len(layer)) > ENTRIES_OF_AN_IMAGE:
            raise TooLarge(f"the image's layers have more than {ENTRIES_OF_AN_IMAGE:,} entries")
        yield layer


def read_at_most(path: Path, largest_mb: int) -> bytes:
    """Return a file's contents, or raise `TooLarge` if it is over the limit. This also works for devices and pipes."""
    most, data = largest_mb * 10**6, bytearray()
    with path.open("rb") as file:
        is_too_large = path.stat().st_size > most
        while not is_too_large and (chunk := file.read(1 << 20)):
            data += chunk
            is_too_large = len(data) > most
    if is_too_large:
        raise TooLarge(f"the file is over {largest_mb} MB", "check that this is the right file", Origin(path))
    return bytes(data)
