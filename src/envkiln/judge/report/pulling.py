"""The shell commands that get an image onto a node."""

import shlex
from pathlib import Path

from envkiln.base.errors import shown
from envkiln.image.layout import Layout
from envkiln.image.oci import Image
from envkiln.model.release import Release, ReleasedImage
from envkiln.spec.cell import Cell


def published_as(cell: Cell, image: Image | None, release: Release) -> ReleasedImage | None:
    """Return the cell's published image from the release, or None if there is none.

    Also return None if the published image differs from the built `image`, because the rest of the HTML report
    describes the built one.
    """
    found = release.image(cell.name, cell.platform.name)
    return found if found and found.references and (not image or image.digest == found.digest) else None


def pull_commands(released: ReleasedImage) -> list[str]:
    stem = released.cell.replace(":", "-")
    commands = []
    for reference in released.references:
        commands += [["docker", "pull", reference], ["apptainer", "pull", f"{stem}.sif", f"docker://{reference}"]]
    # enroot before 4.0 accepts no digest, so give it a tag. It separates the registry from the repository with #.
    for tag in released.tags[:1]:
        commands.append(["enroot", "import", "--output", f"{stem}.sqsh", f"docker://{tag.replace('/', '#', 1)}"])
    return [shlex.join(command) for command in commands]


def load_command(matrix: Path, layout: Layout, cell: Cell) -> str:
    """Return the command that loads an unpublished image into Docker, on the host that built it."""
    places = ["-f", shown(matrix), "--layout", shown(layout.path), "--platform", cell.platform.name]
    return shlex.join(["envkiln", "export", cell.name, *places, "--load", "docker"])
