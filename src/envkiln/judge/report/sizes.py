"""Lays out the images' layers as bars on one scale, and measures how much the images share."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from envkiln.image.oci import Image


class Segment(NamedTuple):
    digest: str
    label: str
    size: int
    images: int
    """The number of images that have this layer."""
    start: float
    width: float
    """The segment's width. Both `start` and `width` are percentages of the largest image's size."""


class Bar(NamedTuple):
    title: str
    segments: list[Segment]

    @property
    def size(self) -> int:
        return sum(segment.size for segment in self.segments)

    @property
    def own(self) -> int:
        return sum(segment.size for segment in self.segments if segment.images == 1)


@dataclass(frozen=True)
class Sizes:
    bars: list[Bar]
    stored: int
    """The total bytes of all the images, with each shared layer counted once, as a registry stores them."""

    @property
    def summed(self) -> int:
        return sum(bar.size for bar in self.bars)


def sizes_of(images: Mapping[str, Image]) -> Sizes:
    users = Counter(digest for image in images.values() for digest in {layer.digest for layer in image.layers})
    percent = 100 / max([1, *(image.size for image in images.values())])

    def segments(image: Image) -> Iterator[Segment]:
        start = 0
        for layer, label in zip(image.layers, _labels(image), strict=False):
            yield Segment(layer.digest, label, layer.size, users[layer.digest], start * percent, layer.size * percent)
            start += layer.size

    stored = {layer.digest: layer.size for image in images.values() for layer in image.layers}
    return Sizes([Bar(title, list(segments(image))) for title, image in images.items()], sum(stored.values()))


def _labels(image: Image) -> list[str]:
    """Return a label for each layer. A base image may have fewer history entries than layers, so pad the list."""
    labels = [origin.removeprefix("envkiln: ")[:200] for origin in image.layer_origins]
    return ["base image"] * (len(image.layers) - len(labels)) + labels
