"""What all builders start from: the cells with their locks, the OS base, and an empty registry."""

import json
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmark.daemons import free_address, reference_registry
from envkiln import Project
from envkiln.base.process import output_of
from envkiln.plan.system import System
from envkiln.spec.cell import Cell
from envkiln.tools import tool

CHECKOUT = Path(__file__).parents[2]
GROWING = "plain:*cpu"
"""The matrix's first cell, which has one more package in `Stage.edited`."""
_SMALL_PACKAGE = "toolz"


@dataclass(frozen=True)
class Registry:
    address: str
    folder: Path
    crane: Path

    @property
    def base(self) -> str:
        return f"{self.address}/base:os"

    def reference(self, cell: Cell) -> str:
        return f"{self.address}/{cell.name}"

    def image_size(self, cell: Cell) -> int:
        manifest = json.loads(output_of([self.crane, "manifest", self.reference(cell)]))
        return sum(layer["size"] for layer in manifest["layers"])

    def received(self) -> int:
        """By the log, since a blob that is uploaded twice is stored once."""
        blobs = self.folder / "data/docker/registry/v2/blobs/sha256"
        uploads = self._logged(r'"PUT /v2/\S+digest=sha256(?:%3A|:)(\w+)\S* \S+" 201')
        return sum((blobs / upload[:2] / upload / "data").stat().st_size for upload in uploads)

    def served(self) -> int:
        return sum(map(int, self._logged(r'"GET /v2/\S+/blobs/\S+ \S+" 200 (\d+)')))

    def _logged(self, pattern: str) -> list[str]:
        return re.findall(pattern, (self.folder / "log").read_text())


class Stage:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        matrix = Path(__file__).with_name("matrix.yaml").read_text()
        self.project = self._project("first", matrix)
        self.edited = self._project("edited", matrix.replace("conda: [", f"conda: [{_SMALL_PACKAGE}, "))
        self._lock()
        self._ready = folder / "cache-with-the-base"
        cell = self.project.cells()[0]
        provider = self.project.builder.prepare(cell, lock := self.project.locks.current(cell)).provider
        self._base = provider.layers(system := System(lock, None).base)[0].blob.path
        provider.root(system)
        self._crane = tool("crane", self.project.cache)
        output_of(["cp", "-al", self.project.cache.path, self._ready])

    def project_of(self, cell: Cell) -> Project:
        return self.edited if cell.environment.origin.file == self.edited.matrix.path else self.project

    def empty_the_cache(self) -> None:
        """Of all but the OS base and envkiln's helper programs."""
        shutil.rmtree(self.project.cache.path)
        shutil.rmtree(self.project.layout.path, ignore_errors=True)
        output_of(["cp", "-al", self._ready, self.project.cache.path])

    @contextmanager
    def registry(self) -> Iterator[Registry]:
        """With the base in each repository."""
        with TemporaryDirectory(dir=self.folder) as folder, reference_registry(Path(folder), address := free_address()):
            registry = Registry(address, Path(folder), self._crane)
            output_of([self._crane, "append", "--new_layer", self._base, "--new_tag", registry.base])
            output_of([self._crane, "mutate", "--set-platform=linux/amd64", registry.base])
            for environment in {cell.environment for cell in self.project.cells()}:
                output_of([self._crane, "copy", registry.base, f"{address}/{environment}:os"])
            yield registry

    def _project(self, name: str, matrix: str) -> Project:
        (path := self.folder / name / "matrix.yaml").parent.mkdir()
        path.write_text(matrix)
        return Project(path, layout=self.folder / "oci", cache=self.folder / "cache")

    def _lock(self) -> None:
        """Each lock starts from the one before it with the same Python, so that they differ only as their specs do.
        It uses the user's cache, since solving fetches packages."""
        shipped = Project(CHECKOUT / "environments/matrix.yaml")
        seeds = {
            cell.python: shipped.locks.path(cell) for cell in shipped.cells()[::-1] if "pytorch" in cell.frameworks
        }
        for cell in (self.project.cell(GROWING), self.edited.cell(GROWING), *self.project.cells()[1:]):
            locking = Project(self.project_of(cell).matrix.path)
            (path := locking.locks.path(cell)).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(seeds[cell.python], path)
            locking.lock([cell])
            seeds[cell.python] = path
