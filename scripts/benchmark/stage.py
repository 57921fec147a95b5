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
_SMALL_PACKAGE = "fd-find"
"""A package whose name puts it in the lowest shared layer, which is the worst case for a node."""
_SMALL_DEB = "tree"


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
        """Return the bytes uploaded. We read the log, since a blob that is uploaded twice is stored once."""
        blobs = self.folder / "data/docker/registry/v2/blobs/sha256"
        uploads = self._logged(r'"PUT /v2/\S+digest=sha256(?:%3A|:)(\w+)\S* \S+" 201')
        return sum((blobs / upload[:2] / upload / "data").stat().st_size for upload in uploads)

    def last_manifest(self) -> str:
        repository, reference = self._logged(r'"PUT /v2/(\S+/manifests/\S+) \S+" 201')[-1].split("/manifests/")
        return output_of(
            [self.crane, "manifest", f"{self.address}/{repository}{'@' if ':' in reference else ':'}{reference}"]
        )

    def served(self) -> int:
        return sum(map(int, self._logged(r'"GET /v2/\S+/blobs/\S+ \S+" 200 (\d+)')))

    def _logged(self, pattern: str) -> list[str]:
        return re.findall(pattern, (self.folder / "log").read_text())


class Stage:
    def __init__(self, folder: Path, runs: int) -> None:
        self.folder, self.runs = folder, runs
        self._matrix = Path(__file__).with_name("matrix.yaml").read_text()
        self.project = self._project("first", self._matrix)
        self._lock()
        self._ready = folder / "cache-with-the-base"
        cell = self.project.cells()[0]
        provider = self.project.builder.prepare(cell, lock := self.project.locks.current(cell)).provider
        self._base = provider.layers(system := System(lock, None).base)[0].blob.path
        provider.root(system)
        self._crane = tool("crane", self.project.cache)
        output_of(["cp", "-al", self.project.cache.path, self._ready])

    def project_of(self, cell: Cell) -> Project:
        return self._at(Path(cell.environment.origin.file))

    def empty_the_cache(self) -> None:
        """Remove everything from the cache except the OS base and envkiln's helper programs."""
        shutil.rmtree(self.project.cache.path)
        shutil.rmtree(self.project.layout.path, ignore_errors=True)
        output_of(["cp", "-al", self._ready, self.project.cache.path])

    @contextmanager
    def registry(self) -> Iterator[Registry]:
        """Start a registry that has the OS base in each repository."""
        with TemporaryDirectory(dir=self.folder) as folder, reference_registry(Path(folder), address := free_address()):
            registry = Registry(address, Path(folder), self._crane)
            output_of([self._crane, "append", "--new_layer", self._base, "--new_tag", registry.base])
            output_of([self._crane, "mutate", "--set-platform=linux/amd64", registry.base])
            for environment in {cell.environment for cell in self.project.cells()}:
                output_of([self._crane, "copy", registry.base, f"{address}/{environment}:os"])
            yield registry

    def with_a_small_package(self, name: str) -> Cell:
        return self._variant("added", self._matrix.replace("conda: [", f"conda: [{_SMALL_PACKAGE}, "), name)

    def with_a_wheel(self, wheel: str, name: str) -> Cell:
        return self._variant("wheel", self._matrix.replace("  pip: [", f"  pip: [{wheel}, "), name)

    def with_keys(self, folder: str, keys: str, name: str) -> Cell:
        return self._variant(folder, self._matrix.replace("defaults:\n", f"defaults:\n{keys}"), name)

    def cell_of(self, folder: str, matrix: str) -> Cell:
        """Lock the one cell of another matrix."""
        (cell,) = (project := self._project(folder, matrix)).cells()
        Project(project.matrix.path).lock([cell])
        return cell

    def for_a_fleet(self, fleet: str, name: str) -> Cell:
        (self.folder / "fleet").mkdir(exist_ok=True)
        (self.folder / "fleet" / "fleet.yaml").write_text(fleet)
        return self._variant("fleet", self._matrix, name)

    def in_edition(self, edition: int, name: str) -> Cell:
        """Return a cell with the same pins, as far as that edition takes them."""
        project, cell = self._project(f"edition-{edition}", self._matrix), self.project.cell(name)
        older = self.project.locks.current(cell).in_edition(edition)
        project.locks.write(cell, older.model_copy(update={"basis": None, "spec": "0" * 64}))
        Project(project.matrix.path).lock([project.cell(name)])
        return project.cell(name)

    def with_another_debian(self, name: str) -> Cell:
        """Add a package to the cell's lowest Debian layer, which changes the same layers as a security update."""
        cell = self._variant("debian", self._matrix.replace("defaults:", f"defaults:\n  apt: [{_SMALL_DEB}]"), name)
        lock = (locks := self.project_of(cell).locks).current(cell)
        debs = (deb.model_copy(update={"essential": deb.essential or deb.name == _SMALL_DEB}) for deb in lock.debian)
        locks.write(cell, lock.model_copy(update={"debian": tuple(debs)}))
        return cell

    def _variant(self, name: str, matrix: str, cell_name: str) -> Cell:
        cell = (project := self._project(name, matrix)).cell(cell_name)
        self._seed(project, cell, self.project.locks.path(self.project.cell(cell_name)))
        Project(project.matrix.path).lock([cell])
        return cell

    def _project(self, name: str, matrix: str) -> Project:
        (path := self.folder / name / "matrix.yaml").parent.mkdir(exist_ok=True)
        path.write_text(matrix)
        return self._at(path)

    def _at(self, matrix: Path) -> Project:
        return Project(matrix, layout=self.folder / "oci", cache=self.folder / "cache")

    def _lock(self) -> None:
        """Lock the cells, starting from the shipped locks. This uses the user's cache, since solving downloads."""
        shipped = Project(CHECKOUT / "environments/matrix.yaml")
        for cell in self.project.cells():
            self._seed(self.project, cell, shipped.locks.path(shipped.cell(f"train:{cell.name.partition(':')[2]}")))
        Project(self.project.matrix.path).lock(self.project.cells())

    def _seed(self, project: Project, cell: Cell, lock: Path) -> None:
        (path := project.locks.path(cell)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(lock, path)
