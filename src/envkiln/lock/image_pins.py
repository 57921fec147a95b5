"""Pins each published image that a matrix extends, in a file next to the locks."""

import json
import re
from dataclasses import dataclass, field
from pathlib import Path

from envkiln.base.atomic import write_atomically
from envkiln.base.errors import InputError, Origin
from envkiln.base.hashing import fingerprint
from envkiln.base.limits import LOCK_MB, read_at_most
from envkiln.base.platforms import PLATFORMS
from envkiln.image.own_records import own_records
from envkiln.image.reader import MALFORMED
from envkiln.model.lock_file import readable_json, require_readable
from envkiln.model.paths import RECORD_OF, RECORDS
from envkiln.spec.inherited_settings import as_inherited
from envkiln.spec.language.document import Text
from envkiln.spec.parent import ImagePin
from envkiln.store.cache import Cache


@dataclass(frozen=True)
class ImagePins:
    folder: Path
    cache: Cache | None
    """The cache for registry downloads. If it is None, no registry is contacted."""
    _fetched: dict[Path, ImagePin] = field(default_factory=dict)

    def path(self, reference: str, platform: str) -> Path:
        """Return the path of the file that pins an image. The file name doesn't reveal the registry's host."""
        name = re.sub(r"[^\w.-]+", "-", reference.partition("@")[0].rpartition("/")[2])[:80]
        return self.folder / f"{name}-{fingerprint(reference)[:8]}.{PLATFORMS[platform].architecture}.json"

    def get(self, reference: Text, platform: str) -> ImagePin:
        """Return an image's pin from its file.

        If there is no file yet, fetch the pin from the registry without saving it.
        """
        if not (path := self.path(reference, platform)).exists():
            return self._fetched.get(path) or self.fetch(reference, platform)
        try:
            return _validated(json.loads(read_at_most(path, LOCK_MB)), path)
        except (ValueError, RecursionError):
            hint = "restore it from version control, or delete it and run `envkiln lock`"
            raise InputError(f"the pin of {reference} is damaged", hint=hint, origin=Origin(path)) from None

    def keep(self, reference: str, pin: ImagePin) -> None:
        path = self.path(reference, pin.lock.platform)
        pinned = pin.model_dump(mode="json", exclude_unset=True) | {
            "lock": pin.lock.model_dump(mode="json", exclude_defaults=True)
        }
        if (data := f"{readable_json(pinned)}\n".encode()) != (path.exists() and path.read_bytes()):
            write_atomically(path, data)

    def fetch(self, reference: Text, platform: str) -> ImagePin:
        """Read an image's spec and lock from its registry. This downloads only the top layer, which is small."""
        if not self.cache or (self.cache.remotes.offline and not reference.startswith("oci:")):
            hint = "run `envkiln lock` on a machine that can reach the registry"
            raise InputError(f"{reference} is not pinned yet", hint=hint, origin=reference.origin)
        from envkiln.image.pull import remote_image  # slow to import
        from envkiln.tools import registry_client

        remote = remote_image(reference, registry_client(self.cache))
        with self.cache.in_use():
            image = remote.outline(digest := remote.resolve(platform))
            records = own_records(image, remote.fetched)
        try:
            found = {name: json.loads(records[f"{RECORDS}/{name}.json"]) for name in ("spec", "lock")}
            found["spec"] = as_inherited(found["spec"])
            layers = [layer.digest for layer in image.layers]
            replaced = re.findall(rf"envkiln: {RECORD_OF}([\w.-]+)", str(image.config.get("history")))
            found |= {"image": digest.partition(":")[2], "layers": layers, "replaced": replaced}
            pin = _validated({"format": 1, **found}, reference.origin.file)
        except MALFORMED:
            cause = f"{reference} was not built by envkiln: its top layer has no spec and lock"
            hint = "use `base` and `base_python: true` instead of `extends`"
            raise InputError(cause, hint=hint, origin=reference.origin) from None
        self._fetched[self.path(reference, platform)] = pin
        return pin


def _validated(data: object, path: Path) -> ImagePin:
    require_readable(data.get("lock") if isinstance(data, dict) else None, path)
    return ImagePin.model_validate(data)
