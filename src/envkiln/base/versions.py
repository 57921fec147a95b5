"""Compares dotted numeric versions, such as those of drivers, CUDA toolkits and container runtimes."""

from functools import cache

Numbers = tuple[int, ...]


def numbers(version: str) -> Numbers:
    return tuple(map(int, version.split(".")))


def is_at_least(version: str, lowest: str) -> bool:
    """Return whether `version` is at least `lowest`. A partial version, such as 450, counts as the newest 450.x."""
    typed = numbers(version)
    return typed >= numbers(lowest)[: len(typed)]


def branch(driver: str) -> int:
    return numbers(driver)[0]


def series(version: object) -> str:
    """Return the major and minor version: 12.4 for 12.4.1, and 12.0 for 12."""
    return ".".join([*str(version).split("."), "0"][:2])


@cache
def distance(one: str | None, other: str | None) -> int:
    """Return how far apart two versions are, judging by their first three numbers. None counts as version 0."""

    def position(version: str | None) -> int:
        return sum(number * scale for number, scale in zip(numbers(version or "0"), (10**6, 10**3, 1), strict=False))

    return abs(position(one) - position(other))


def major(version: str) -> int:
    return numbers(version)[0]
