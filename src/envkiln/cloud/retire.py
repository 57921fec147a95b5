"""Decides which old images may go."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from envkiln.cloud.target import Existing


class Verdict(NamedTuple):
    image: Existing
    kept_because: str | None


def verdicts(
    images: Sequence[Existing], keep: int, uses: Mapping[str, str], released: Collection[str]
) -> list[Verdict]:
    """For one machine's images, newest first in each place. One that is not ready is never among the `keep`."""
    newest_first = sorted(images, key=lambda each: (each.place, -each.created.timestamp(), each.id))

    def reason(image: Existing) -> str | None:
        ready = [each for each in newest_first if each.place == image.place and each.is_ready]
        if image in ready[:keep]:
            return f"among the newest {keep}"
        if not image.is_ready and image.state != "failed":
            return image.state
        return uses.get(image.id) or ("in the release manifest" if image.id in released else None)

    return [Verdict(image, reason(image)) for image in newest_first]
