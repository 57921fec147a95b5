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
from envkiln.plan.system import System
from envkiln.process import output_of
from envkiln.spec.cell import Cell
from envkiln.tools import tool

CHECKOUT = Path(__file__).parents[2]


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

    def stored(self) -> int:
        return sum(path.stat().st_size for path in self.folder.glob("data/docker/registry/v2/blobs/**/data"))

    def served(self) -> int:
        return sum(map(int, re.findall(r'"GET /v2/\S+/blobs/\S+ \S+" 200 (\d+)', (self.folder / "log").read_text())))


class Stage:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        matrix = Path(shutil.copy(Path(__file__).with_name("matrix.yaml"), folder))
        self.project = Project(matrix, layout=folder / "oci", cache=folder / "cache")
        self._lock()
        self._ready = folder / "cache-with-the-base"
        cell = self.project.cells()[0]
        kiln = self.project.kiln(cell, lock := self.project.current_lock(cell))
        self._base = kiln.layers(system := System(lock, None).base)[0].blob.path
        kiln.root(system)
        self._crane = tool("crane", self.project.cache)
        output_of(["cp", "-al", self.project.cache.path, self._ready])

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

    def _lock(self) -> None:
        """Each lock starts from the one before it with the same Python, so that they differ only as their specs do.
        It uses the user's cache, since solving fetches packages."""
        shipped, locking = Project(CHECKOUT / "environments/matrix.yaml"), Project(self.project.matrix)
        seeds = {cell.python: shipped.lock_path(cell) for cell in shipped.cells()[::-1] if "pytorch" in cell.frameworks}
        for cell in locking.cells():
            (path := locking.lock_path(cell)).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(seeds[cell.python], path)
            locking.lock([cell])
            seeds[cell.python] = path
