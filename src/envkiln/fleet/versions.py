"""Dotted numbers, as drivers, toolkits and runtimes have them."""

Numbers = tuple[int, ...]


def numbers(version: str) -> Numbers:
    return tuple(map(int, version.split(".")))


def is_at_least(version: str, lowest: str) -> bool:
    """A version that was typed short, such as driver 450, stands for the last of its series."""
    typed = numbers(version)
    return typed >= numbers(lowest)[: len(typed)]


def branch(driver: str) -> int:
    return numbers(driver)[0]


def series(cuda: str) -> str:
    """12.4 for 12.4.1, and 12.0 for 12."""
    return ".".join([*cuda.split("."), "0"][:2])
