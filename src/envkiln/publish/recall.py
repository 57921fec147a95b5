"""Lets a machine publish a cell that it never built, from what a shared cache says of the image.

Publishing reads an image's layers for the audit and the SBOM. Their results are kept with its
configuration, under the hash of the cell's inputs.
"""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from envkiln.audit.store import image_key
from envkiln.audit.subject import Subject
from envkiln.build.inputs import inputs_hash
from envkiln.cache.store import Kind
from envkiln.oci.image import Blob, Image
from envkiln.project import Project
from envkiln.publish.crane import Crane
from envkiln.publish.destination import Destination
from envkiln.publish.installed import installed_key
from envkiln.publish.shipment import Described, described_image
from envkiln.spec.cell import Cell


def remember(project: Project, each: Described) -> None:
    if not (project.shared and project.shared.is_writable and each.cell.is_reproducible):
        return
    record = {
        "config": each.image.config,
        "layers": [layer.described for layer in each.image.layers],
        "results": {key: project.cache.entry(kind, key).read_text() for kind, key in _results(each.image)},
    }
    project.shared.keep(_name(each.inputs), record)


def recalled(project: Project, cell: Cell, crane: Crane, destinations: Sequence[Destination]) -> Described | None:
    """None if the cell is in the layout, where it is built if its layers turn out to be needed."""
    if not project.shared or project.layout.get(cell.name, cell.platform.name):
        return None
    lock = project.current_lock(cell)
    if not (record := project.shared.record(_name(inputs_hash(cell, lock)))):
        project.build([cell], frozen=True)
        return None
    image = Image(
        record["config"], tuple(Blob(project.layout.blob(each["digest"]), **each) for each in record["layers"])
    )
    # Another release of envkiln may look for other things.
    is_current = all(key in record["results"] for _, key in _results(image))
    if is_current and all(crane.digest(f"{each.repository(cell.name)}@{image.digest}") for each in destinations):
        for kind, key in _results(image):
            project.cache.ensure(kind, key, partial(Path.write_text, data=record["results"][key]))
        return described_image(project, cell, lock, image)
    project.build([cell], frozen=True)
    return None


def _results(image: Image) -> list[tuple[Kind, str]]:
    return [("notes", installed_key(image)), ("audits", image_key(Subject.of(image)))]


def _name(inputs: str) -> str:
    return f"images/{inputs}"
