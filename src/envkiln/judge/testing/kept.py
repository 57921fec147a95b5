"""Stores the results of `envkiln test` by the image's digest, for the gate and for tuning a SOCI index.

They are stored both in the OCI layout and in the cache: a layout may be handed to another CI job, and a deleted layout
gets the same digest when it is rebuilt. The digest excludes build labels, since a new label fixes no failure.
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
"""The fields of a `CheckResult`, spelled out here because its module is slow to import."""


class KeptResult(NamedTuple):
    group: str
    name: str
    has_failed: bool
    at: int


@dataclass(frozen=True)
class KeptResults:
    matrix: Path
    """The project's matrix file.

    Each project has its own profiles, so another project's results for the same digest don't count.
    """
    layout: Layout
    cache: Cache

    def of(self, image: Image) -> list[KeptResult]:
        """Return the latest result of each check. There are none for an image that was never tested."""
        rows = [row for path in self._paths(image, _RESULTS) for row in _read(path)]
        return list({(row.group, row.name): row for row in sorted(rows, key=lambda row: row.at)}.values())

    def add(self, image: Image, results: Iterable[Result], groups: Collection[str]) -> None:
        """Store new test results for an image.

        `groups` names the groups of checks, such as "import", that ran in full. An old failure in one of them is
        cleared if its check no longer exists. A result of "not checked" leaves the stored result unchanged.
        """
        statuses, now = {(group, name): status for _, _, group, name, status, _, _ in results}, time.time_ns()
        with self.cache.in_use(), self.cache.holding("notes", f"adding-{self._key(image, _RESULTS)}"):
            rows = {(row.group, row.name): row for row in self.of(image)}
            gone = {key: "passed" for key in rows if key[0] in groups}
            for key, status in (gone | statuses).items():
                if status != "not checked":
                    rows[key] = KeptResult(*key, status == "failed", now)
            self._keep(image, _RESULTS, list(rows.values()))

    def reads_of(self, image: Image) -> "Reads | None":
        """Return the byte ranges of each file that were read at start-up during `envkiln test`, or None if unknown."""
        for path in self._paths(image, _READS):
            with suppress(ValueError, TypeError, AttributeError):
                files = json.loads(path.read_bytes()).items()
                return {name: [(int(start), int(end)) for start, end in stretches] for name, stretches in files}
        return None

    def add_reads(self, image: Image, reads: "Reads") -> None:
        self._keep(image, _READS, reads)

    def carry_failures(self, old: Image, new: Image) -> None:
        """Copy the failed checks of `old` to `new`, an image from the same inputs.

        They block `new` until it has been tested.
        """
        judged = {(row.group, row.name) for row in self.of(new)}
        if failed := [row for row in self.of(old) if row.has_failed and (row.group, row.name) not in judged]:
            self.add(new, [("", "", row.group, row.name, "failed", "", 0) for row in failed], groups=())

    def _paths(self, image: Image, kind: str) -> list[Path]:
        paths = filter(None, [self.cache.intact("notes", self._key(image, kind)), self._in_layout(image, kind)])
        return [path for path in paths if path.exists()]

    def _keep(self, image: Image, kind: str, value: object) -> None:
        self.cache.put("notes", self._key(image, kind), text := json.dumps(value))
        if self.layout.blob(image.digest).exists():
            # Ignore a failure to write, so that a read-only layout can be tested. The cache has the results too.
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
