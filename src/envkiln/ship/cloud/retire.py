"""Decides which old images may go."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from envkiln.ship.cloud.machine.target import ListedImage


class Retention(NamedTuple):
    image: ListedImage
    kept_because: str | None


def retentions(
    images: Sequence[ListedImage], keep: int, uses: Mapping[str, str], released: Collection[str]
) -> list[Retention]:
    """For one machine's images, newest first in each place. One that is not ready is never among the `keep`."""
    newest_first = sorted(images, key=lambda image: (image.place, -image.created.timestamp(), image.id))

    def reason(image: ListedImage) -> str | None:
        ready = [other for other in newest_first if other.place == image.place and other.is_ready]
        if image in ready[:keep]:
            return f"among the newest {keep}"
        if not image.is_ready and image.state != "failed":
            return image.state
        return uses.get(image.id) or ("in the release manifest" if image.id in released else None)

    return [Retention(image, reason(image)) for image in newest_first]
