"""The commands that bring an image to a node."""

import shlex
from pathlib import Path

from envkiln.base.errors import shown
from envkiln.image.layout import Layout
from envkiln.image.oci import Image
from envkiln.model.release import Release, ReleasedImage
from envkiln.spec.cell import Cell


def published_as(cell: Cell, image: Image | None, release: Release) -> ReleasedImage | None:
    """None also if what was published is not what is built now, which the rest of the page describes."""
    found = release.image(cell.name, cell.platform.name)
    return found if found and found.references and (not image or image.digest == found.digest) else None


def pull_commands(released: ReleasedImage) -> list[str]:
    stem = released.cell.replace(":", "-")
    commands = []
    for reference in released.references:
        commands += [["docker", "pull", reference], ["apptainer", "pull", f"{stem}.sif", f"docker://{reference}"]]
    # enroot before 4.0 takes no digest, and has its own sign between registry and repository.
    for tag in released.tags[:1]:
        commands.append(["enroot", "import", "--output", f"{stem}.sqsh", f"docker://{tag.replace('/', '#', 1)}"])
    return [shlex.join(command) for command in commands]


def load_command(matrix: Path, layout: Layout, cell: Cell) -> str:
    """For an image that is only on the host that built it."""
    places = ["-f", shown(matrix), "--layout", shown(layout.path), "--platform", cell.platform.name]
    return shlex.join(["envkiln", "export", cell.name, *places, "--load", "docker"])
