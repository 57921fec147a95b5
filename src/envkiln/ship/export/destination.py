"""The destinations of exports. Each folder or bucket also gets a release manifest that lists its files."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from envkiln.base.errors import InputError
from envkiln.base.hashing import file_sha256
from envkiln.base.progress import Reporter
from envkiln.base.secrets import redacted
from envkiln.model.release import Release, ReleasedExport, parse_release, release_text
from envkiln.ship.export.formats import format_named, format_names
from envkiln.store.buckets import Folder, open_bucket
from envkiln.store.buckets.bucket import Bucket

MANIFEST = "release.json"


@dataclass(frozen=True)
class ExportDestination:
    bucket: Bucket
    file: str | None = None
    """The file name, if the address names a single file. No release manifest is then written beside it."""

    def release(self) -> Release:
        """Return the release manifest at this destination, or an empty one if there is none."""
        return self._parsed(None if self.file else self.bucket.read(MANIFEST))

    def announce(self, release: Release, reporter: Reporter) -> None:
        """Merge `release` into this destination's release manifest, leaving out exports that are stored elsewhere."""
        if self.file:
            return
        here = tuple(export for export in release.exports if self._holds(export.location))
        news = release.model_copy(update={"exports": here})
        with reporter.task(f"store {self.bucket.location(MANIFEST)}"):
            self.bucket.update(MANIFEST, lambda text: release_text(self._parsed(text).updated(news)).encode())

    def require_replaceable(self, name: str, new: Path, known: Sequence[ReleasedExport]) -> None:
        """Raise if writing `new` as `name` would overwrite a file that is not an earlier export."""
        location = self.bucket.location(name)
        if any(export.location == location for export in known) or (there := self.bucket.checksum(name)) is None:
            return
        # In a bucket, only envkiln's uploads have a checksum. In a folder, which may have moved, compare the hashes.
        is_ours = bool(there) and not isinstance(self.bucket, Folder)
        if not is_ours and there not in {export.sha256 for export in known} and there != file_sha256(new):
            hint = "move or delete it; or name the release manifest that lists it with --release"
            raise InputError(f"{location} is in the way: no release manifest lists it as an earlier export", hint=hint)

    def _holds(self, location: str) -> bool:
        return location == self.bucket.location(location.rpartition("/")[2])

    def _parsed(self, text: bytes | None) -> Release:
        try:
            return Release() if text is None else parse_release(text, Path(MANIFEST))
        except InputError as error:
            cause = f"{self.bucket.location(MANIFEST)} is in the way: {error.cause}"
            raise InputError(cause, hint="move it, or export to another place") from None


def destination(address: str, formats: list[str]) -> ExportDestination:
    """Parse a `--to` address. An address with an export's file extension is a file, and any other is a folder.

    `formats` has one item for each file to export.
    """
    folder, slash, name = address.rpartition("/")
    endings = {name: Path(f"x{format_named(name).SUFFIX}").suffix for name in format_names()}
    if not name.endswith(tuple(endings.values())) or folder.endswith(":/"):
        return ExportDestination(open_bucket(address))
    if len(formats) != 1:
        cause = f"{redacted(address)} names one file, and there are {len(formats)} to export"
        raise InputError(cause, hint="choose one cell, --platform and --format; or name a folder, with / at its end")
    if not name.endswith(ending := endings[formats[0]]):
        raise InputError(f"{name} has the wrong extension for the format {formats[0]}", hint=f"end it with {ending}")
    return ExportDestination(open_bucket(folder + slash or "."), name)
