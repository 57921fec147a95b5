"""Names the image that a cell starts from."""

import os

from envkiln.model.ubuntu import is_ubuntu
from envkiln.spec.cell import Cell

UBUNTU_IMAGE = "ENVKILN_UBUNTU_IMAGE"


def base_reference(cell: Cell) -> str | None:
    """Return its `base`, or Ubuntu's image in this host's mirror. That mirror is no part of the spec or the lock."""
    if cell.spec.base or not is_ubuntu(cell.spec.os):
        return cell.spec.base
    repository, _, tag = cell.rules.debian[cell.spec.os].image.partition(":")
    return f"{os.environ.get(UBUNTU_IMAGE, '').rstrip('/') or repository}:{tag}"
