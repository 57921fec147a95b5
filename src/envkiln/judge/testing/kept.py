"""Keeps the results of `envkiln test` by the image's digest, for the gate.

They lie both beside the image and in the cache. A layout may travel to another CI job, and one that is deleted and
built again gives the same digest. The digest is the one without build labels, since a new label mends nothing.
"""

import json
import time
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from envkiln.base.atomic import write_atomically
from envkiln.base.errors import InputError, shown
from envkiln.base.hashing import fingerprint
from envkiln.image.build_labels import unlabelled
from envkiln.image.layout import Layout
from envkiln.image.oci import Image
from envkiln.spec.copying.folder import LAYOUT_MARK
from envkiln.store.cache import Cache

Result = tuple[str, str, str, str, str, str, float]
"""A `CheckResult`, whose module takes long to import."""


class KeptResult(NamedTuple):
    group: str
    name: str
    has_failed: bool
    at: int


@dataclass(frozen=True)
class KeptResults:
    matrix: Path
    """Its own profiles are the project's, so another project's results for the same digest don't count."""
    layout: Layout
    cache: Cache

    def of(self, image: Image) -> list[KeptResult]:
        """Return the latest result of each check. There are none for an image that was never tested."""
        paths = filter(None, [self.cache.intact("notes", self._key(image)), self._in_layout(image)])
        rows = [row for path in paths if path.exists() for row in _read(path)]
        return list({(row.group, row.name): row for row in sorted(rows, key=lambda row: row.at)}.values())

    def add(self, image: Image, results: Iterable[Result], groups: Collection[str]) -> None:
        """`groups` ran whole, so a check that they no longer have is gone. One that was not checked stays as it was."""
        statuses, now = {(group, name): status for _, _, group, name, status, _, _ in results}, time.time_ns()
        with self.cache.in_use(), self.cache.holding("notes", f"adding-{self._key(image)}"):
            rows = {(row.group, row.name): row for row in self.of(image)}
            gone = {key: "passed" for key in rows if key[0] in groups}
            for key, status in (gone | statuses).items():
                if status != "not checked":
                    rows[key] = KeptResult(*key, status == "failed", now)
            self.cache.put("notes", self._key(image), text := json.dumps(list(rows.values())))
            if self.layout.blob(image.digest).exists():
                # The cache has them too, so a layout that is read-only can still be tested.
                with suppress(OSError):
                    write_atomically(self._in_layout(image), text.encode())

    def carry_failures(self, old: Image, new: Image) -> None:
        """Hold a failed check against another image of the same inputs too, until that one has been tested."""
        judged = {(row.group, row.name) for row in self.of(new)}
        if failed := [row for row in self.of(old) if row.has_failed and (row.group, row.name) not in judged]:
            self.add(new, [("", "", row.group, row.name, "failed", "", 0) for row in failed], groups=())

    def _key(self, image: Image) -> str:
        return f"tested-{fingerprint(str(self.matrix.resolve()), unlabelled(image).digest)}"

    def _in_layout(self, image: Image) -> Path:
        return self.layout.path / LAYOUT_MARK / f"{unlabelled(image).digest.partition(':')[2]}.tested"


def _read(path: Path) -> list[KeptResult]:
    try:
        return [KeptResult(*row) for row in json.loads(path.read_bytes())]
    except (ValueError, TypeError):
        raise InputError(f"{shown(path)} is damaged", hint="delete it, and run `envkiln test` again") from None
