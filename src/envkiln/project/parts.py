"""Creates the helpers that `Project`'s methods use, such as the builder and the gate, afresh and on demand."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from envkiln.base.once import one_call
from envkiln.base.progress import Reporter
from envkiln.image.layout import DEFAULT_LAYOUT, Layout
from envkiln.lock.locker import Locker
from envkiln.lock.locks import Locks
from envkiln.spec.cell import Cell
from envkiln.spec.matrix import Matrix
from envkiln.store.cache import Cache
from envkiln.store.remotes import Remotes

if TYPE_CHECKING:
    from envkiln.build.builder import ImageBuilder
    from envkiln.build.status import BuiltImages
    from envkiln.image.oci import Image
    from envkiln.judge.audit.choose import ImageChooser
    from envkiln.judge.fleet.libraries import KernelReader
    from envkiln.judge.gate import Gate
    from envkiln.judge.scan.data.advisories import Advisories
    from envkiln.judge.scan.subjects import SubjectReader
    from envkiln.judge.testing.kept import KeptResults
    from envkiln.ship.publish.publication import Documenter
    from envkiln.ship.publish.registry_cache import RegistryCache

StrPath = str | PathLike[str]


class ProjectParts:
    def __init__(
        self,
        matrix: StrPath = "environments/matrix.yaml",
        *,
        layout: StrPath = DEFAULT_LAYOUT,
        cache: StrPath | None = None,
        reporter: Reporter | None = None,
        remotes: Remotes | None = None,
    ) -> None:
        self.path, self.layout, self.reporter = Path(matrix), Layout(Path(layout)), reporter or Reporter()
        self.cache = Cache(optional_path(cache), remotes)

    @contextmanager
    def _call(self, cells: Iterable[Cell] = ()) -> Iterator[tuple[Matrix, list[Cell]]]:
        """Start a call of the Python API: reread the matrix, and yield it with `cells` as it now defines them."""
        with one_call():
            yield (matrix := self.matrix), matrix.current(cells)

    @property
    def matrix(self) -> Matrix:
        return Matrix(self.path, self.locks)

    @property
    def locks(self) -> Locks:
        return Locks(self.path, self.cache)

    @property
    def images(self) -> "BuiltImages":
        from envkiln.build.status import BuiltImages

        return BuiltImages(self.layout, self.locks, self.cache, self.reporter)

    @property
    def builder(self) -> "ImageBuilder":
        from envkiln.build.builder import ImageBuilder
        from envkiln.store.shared_cache import shared_cache_of

        shared = shared_cache_of(self.cache, self.reporter)
        # The gate is slow to import and only a shared cache needs it, so create it lazily.
        return ImageBuilder(
            self.layout,
            self.locks,
            self.cache,
            self.reporter,
            shared,
            lambda built: self._gate(self.matrix).for_a_shared_cache(built),
        )

    @property
    def _locker(self) -> Locker:
        return Locker(self.locks, self.cache, self.reporter)

    @property
    def _documenter(self) -> "Documenter":
        from envkiln.ship.publish.publication import Documenter

        return Documenter(self.path, self.images, self.builder, self._results)

    @property
    def _results(self) -> "KeptResults":
        from envkiln.judge.testing.kept import KeptResults

        return KeptResults(self.path, self.layout, self.cache)

    def _gate(self, matrix: Matrix, advisories: StrPath | None = None, allow_audit_errors: bool = False) -> "Gate":
        from envkiln.judge.gate import Gate

        def require_scan_policy_met(images: "Mapping[Cell, Image]") -> None:
            # The scanner is slow to import, and a push doesn't need it.
            from envkiln.judge.scan.scanner import require_policy_met

            require_policy_met(self._subjects(matrix), optional_path(advisories), images)

        return Gate(self._chooser(matrix), self._results, require_scan_policy_met, allow_audit_errors)

    def _registry_cache(self, matrix: Matrix, prefixes: Iterable[str], insecure: bool) -> "RegistryCache":
        from envkiln.ship.publish.names import parse_registry_prefix
        from envkiln.ship.publish.registry_cache import RegistryCache
        from envkiln.tools import registry_client

        trusted = list(map(parse_registry_prefix, prefixes))
        return RegistryCache(trusted, matrix.cells, registry_client(self.cache, insecure=insecure), self.reporter)

    def _advisories(self, folder: StrPath | None) -> "Advisories":
        from envkiln.judge.scan.data.feeds import open_advisories

        return open_advisories(optional_path(folder), self.cache, self.reporter)

    def _chooser(self, matrix: Matrix) -> "ImageChooser":
        from envkiln.judge.audit.choose import ImageChooser

        return ImageChooser(matrix, self.images, self.cache, self.reporter)

    def _subjects(self, matrix: Matrix) -> "SubjectReader":
        from envkiln.judge.scan.subjects import SubjectReader

        # Create the chooser lazily, so that only a scan of an external image imports the code that pulls images.
        return SubjectReader(
            matrix, self.images, self.cache, self.reporter, lambda *named: self._chooser(matrix).chosen(*named)
        )

    def _kernels(self, matrix: Matrix) -> "KernelReader":
        from envkiln.judge.fleet.libraries import KernelReader

        return KernelReader(self.cache, self.reporter, matrix.needs)


def optional_path(typed: StrPath | None) -> Path | None:
    return Path(typed) if typed else None
