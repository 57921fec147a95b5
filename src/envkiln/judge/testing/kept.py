"""Keeps the results of `envkiln test` by the image's digest, for the gate and for a lazy index.

They lie both beside the image and in the cache. A layout may travel to another CI job, and one that is deleted and
built again gives the same digest. The digest is the one without build labels, since a new label mends nothing.
"""

import json
import time
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from envkiln.base.atomic import write_atomically
from envkiln.base.errors import InputError, shown
from envkiln.base.hashing import fingerprint
from envkiln.image.build_labels import unlabelled
from envkiln.image.layout import Layout
from envkiln.image.oci import Image
from envkiln.spec.copying.folder import LAYOUT_MARK
from envkiln.store.cache import Cache

if TYPE_CHECKING:
    from envkiln.judge.testing.start_reads import Reads

_RESULTS, _READS = "tested", "reads"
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
        rows = [row for path in self._paths(image, _RESULTS) for row in _read(path)]
        return list({(row.group, row.name): row for row in sorted(rows, key=lambda row: row.at)}.values())

    def add(self, image: Image, results: Iterable[Result], groups: Collection[str]) -> None:
        """`groups` ran whole, so a check that they no longer have is gone. One that was not checked stays as it was."""
        statuses, now = {(group, name): status for _, _, group, name, status, _, _ in results}, time.time_ns()
        with self.cache.in_use(), self.cache.holding("notes", f"adding-{self._key(image, _RESULTS)}"):
            rows = {(row.group, row.name): row for row in self.of(image)}
            gone = {key: "passed" for key in rows if key[0] in groups}
            for key, status in (gone | statuses).items():
                if status != "not checked":
                    rows[key] = KeptResult(*key, status == "failed", now)
            self._keep(image, _RESULTS, list(rows.values()))

    def reads_of(self, image: Image) -> "Reads | None":
        """Return what a start of the image read in its test. None if that is unknown."""
        for path in self._paths(image, _READS):
            with suppress(ValueError, TypeError, AttributeError):
                files = json.loads(path.read_bytes()).items()
                return {name: [(int(start), int(end)) for start, end in stretches] for name, stretches in files}
        return None

    def add_reads(self, image: Image, reads: "Reads") -> None:
        self._keep(image, _READS, reads)

    def carry_failures(self, old: Image, new: Image) -> None:
        """Hold a failed check against another image of the same inputs too, until that one has been tested."""
        judged = {(row.group, row.name) for row in self.of(new)}
        if failed := [row for row in self.of(old) if row.has_failed and (row.group, row.name) not in judged]:
            self.add(new, [("", "", row.group, row.name, "failed", "", 0) for row in failed], groups=())

    def _paths(self, image: Image, kind: str) -> list[Path]:
        paths = filter(None, [self.cache.intact("notes", self._key(image, kind)), self._in_layout(image, kind)])
        return [path for path in paths if path.exists()]

    def _keep(self, image: Image, kind: str, value: object) -> None:
        self.cache.put("notes", self._key(image, kind), text := json.dumps(value))
        if self.layout.blob(image.digest).exists():
            # The cache has them too, so a layout that is read-only can still be tested.
            with suppress(OSError):
                write_atomically(self._in_layout(image, kind), text.encode())

    def _key(self, image: Image, kind: str) -> str:
        return f"{kind}-{fingerprint(str(self.matrix.resolve()), unlabelled(image).digest)}"

    def _in_layout(self, image: Image, kind: str) -> Path:
        return self.layout.path / LAYOUT_MARK / f"{unlabelled(image).digest.partition(':')[2]}.{kind}"


def _read(path: Path) -> list[KeptResult]:
    try:
        return [KeptResult(*row) for row in json.loads(path.read_bytes())]
    except (ValueError, TypeError):
        raise InputError(f"{shown(path)} is damaged", hint="delete it, and run `envkiln test` again") from None
