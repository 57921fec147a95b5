"""Resolves the arguments of `envkiln audit` to images and node types, and audits the images."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from envkiln.base.errors import InputError, shown, suggest
from envkiln.base.platforms import host_platform
from envkiln.base.progress import Reporter
from envkiln.build.status import BuiltImages, in_layout
from envkiln.image.local import is_local, open_local
from envkiln.image.oci import Image
from envkiln.image.pull import remote_image
from envkiln.judge.audit import inheritance, older_readings
from envkiln.judge.audit.auditor import audit_image
from envkiln.judge.audit.policy import policy_beside
from envkiln.judge.audit.result import Audit
from envkiln.spec.cell import Cell
from envkiln.spec.fleet import Fleet, fleet_path
from envkiln.spec.matrix import Matrix
from envkiln.spec.select import Selection
from envkiln.store.cache import Cache
from envkiln.tools import registry_client


@dataclass(frozen=True)
class ImageChooser:
    matrix: Matrix
    images: BuiltImages
    cache: Cache
    reporter: Reporter

    def chosen(self, targets: Sequence[str], platform: str | None) -> list[tuple[str, Image]]:
        return [(name, image) for name, image, _ in self._with_cells(targets, platform)]

    def _with_cells(self, targets: Sequence[str], platform: str | None) -> list[tuple[str, Image, Cell | None]]:
        """Return the name, image and cell (if any) for each target: a cell name, a path or a registry reference.

        Only a target with a slash counts as a registry reference, so that a mistyped cell name pulls nothing.
        """
        images = [] if targets else list(self._built([], platform))
        for target in targets:
            if is_local(target):
                images.append((target, open_local(target, platform), None))
            elif "/" in target:
                images.append((target, self._pulled(target.removeprefix("docker://"), platform), None))
            else:
                images += self._built([target], platform)
        return images

    def audited(
        self, targets: Sequence[str], platform: str | None, nodes: Sequence[str]
    ) -> list[tuple[str, Image, Audit]]:
        fleet = chosen_fleet(self.matrix, nodes)
        found = self._with_cells(targets, platform)
        return [(name, image, self._audit(name, image, cell, fleet)) for name, image, cell in found]

    def audit_of(self, cell: Cell, image: Image) -> Audit:
        return self._audit(cell.name, image, cell, self.matrix.fleet)

    def _audit(self, name: str, image: Image, cell: Cell | None, fleet: Fleet | None) -> Audit:
        lock, policy = self.images.locks.read(cell) if cell else None, policy_beside(self.matrix.path)
        older = [*older_readings.findings(cell, lock), *inheritance.findings(cell, lock)] if cell and lock else []
        return audit_image(image, self.cache, self.reporter, fleet=fleet, policy=policy, name=name, of_the_cell=older)

    def _built(self, names: list[str], platform: str | None) -> Iterator[tuple[str, Image, Cell | None]]:
        try:
            cells = self.matrix.select(Selection(names, platform=platform))
        except InputError as error:
            if names and (":" in names[0] or not self.matrix.path.exists()):
                error.hint += f" (an image on Docker Hub is written docker.io/library/{names[0]})"
            raise
        built = [cell for cell in cells if in_layout(self.images.layout, cell)]
        for cell in built or cells[:1]:
            yield cell.name, self.images.current(cell), cell
        for cell in cells:
            if cell not in built:
                self.reporter.note(f"not audited: {cell.name} for {cell.platform} is not built")

    def _pulled(self, reference: str, platform: str | None) -> Image:
        with self.cache.in_use(), self.reporter.task("pull the image"):
            remote = remote_image(reference, registry_client(self.cache))
            return remote.pull(remote.resolve(platform or host_platform().name))


def chosen_fleet(matrix: Matrix, names: Sequence[str]) -> Fleet | None:
    fleet = matrix.fleet
    if not names:
        return fleet
    if not fleet:
        raise InputError(f"--node needs {shown(fleet_path(matrix.path))}", hint="describe the node types there")
    for name in names:
        if name not in (known := [node.name for node in fleet.nodes]):
            raise InputError(f"no node type is called '{name}'", hint=suggest(name, known))
    return replace(fleet, nodes=tuple(replace(node, excused=()) for node in fleet.nodes if node.name in names))
