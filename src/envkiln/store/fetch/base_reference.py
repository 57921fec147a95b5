"""Works out the reference of a cell's base image."""

import os

from envkiln.model.ubuntu import is_ubuntu
from envkiln.spec.cell import Cell

UBUNTU_IMAGE = "ENVKILN_UBUNTU_IMAGE"


def base_reference(cell: Cell) -> str | None:
    """Return the cell's `base`, or for Ubuntu its official image, taken from this host's mirror if one is set.

    The mirror is not recorded in the spec or the lock.
    """
    if cell.spec.base or not is_ubuntu(cell.spec.os):
        return cell.spec.base
    repository, _, tag = cell.rules.debian[cell.spec.os].image.partition(":")
    return f"{os.environ.get(UBUNTU_IMAGE, '').rstrip('/') or repository}:{tag}"
