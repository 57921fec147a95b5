"""Decides which old machine images may be deleted."""

from collections.abc import Collection
from typing import NamedTuple

from envkiln.ship.cloud.machine.target import ListedImage, Target


class Retention(NamedTuple):
    image: ListedImage
    kept_because: str | None


def retentions(
    target: Target, keep: int, released: Collection[str], sources: Collection[str], *, allow_shared: bool
) -> list[Retention]:
    """Return each cloud image of one machine with the reason not to delete it, if any, newest first in each region.

    The newest `keep` images in each region are kept. Images that are not ready don't count towards that number.
    """
    uses = target.uses(images := target.existing())
    newest_first = sorted(images, key=lambda image: (image.place, -image.created.timestamp(), image.id))
    unfinished = [image for image in images if not image.is_ready and image.state != "failed"]

    def reason(image: ListedImage) -> str | None:
        ready = [other for other in newest_first if other.place == image.place and other.is_ready]
        if image in ready[:keep]:
            return f"among the newest {keep}"
        if image in unfinished:
            return image.state
        if image.id in uses:
            return uses[image.id]
        if image.id in released:
            return "in the release manifest"
        if image.id in sources:
            return "the source image of a machine"
        if copy := next((other for other in unfinished if other.name == image.name and image.is_ready), None):
            return f"being copied to {copy.place}"
        if image.is_ready and not allow_shared and target.is_shared(image):
            return "shared with other accounts, which may still use it; --allow-shared retires it"
        return None

    return [Retention(image, reason(image)) for image in newest_first]
