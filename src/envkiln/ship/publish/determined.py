"""Turns a release into the default images of a Determined master."""

from collections.abc import Sequence

from envkiln.base.errors import InputError
from envkiln.model.release import ReleasedImage


def task_container_defaults(images: Sequence[ReleasedImage], registry: str = "") -> dict[str, object]:
    """Return Determined's `task_container_defaults`: one default image for CPU tasks and one for CUDA, by digest."""
    defaults = {}
    for device, is_cuda in (("cpu", False), ("cuda", True)):
        cells = {image.cell: image for image in images if bool(image.cuda) == is_cuda}
        if len(cells) > 1:
            hint = f"name one CPU cell, one CUDA cell or both; choose from {', '.join(cells)}"
            raise InputError(f"Determined takes one default {device} image, and there are {len(cells)}", hint=hint)
        for image in cells.values():
            defaults[device] = published_reference(image, registry)
    return {"task_container_defaults": {"image": defaults}}


def published_reference(image: ReleasedImage, registry: str) -> str:
    for reference in image.references:
        if not registry or reference.startswith(f"{registry}/"):
            return reference
    places = ", ".join(reference.rpartition("/")[0] for reference in image.references)
    raise InputError(
        f"{image.cell} is not published in {registry or 'a registry'}", hint=f"give --registry one of: {places}"
    )
