"""Formats sizes, counts and lists for messages."""

from collections.abc import Sequence


def size_text(size: int) -> str:
    if 0 < size < 1e5:
        return f"{size / 1e3:.1f} kB"
    return f"{size / 1e9:.2f} GB" if size >= 1e9 else f"{size / 1e6:.1f} MB"


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"


def and_more(items: Sequence[object], noun: str = "file") -> str:
    """Return a suffix like " (and 2 more files)" for a message that names only the first item, or "" for one item."""
    return f" (and {counted(len(items) - 1, f'more {noun}')})" if len(items) > 1 else ""


def listed(items: Sequence[str], most: int = 5) -> str:
    rest = f" and {len(items) - most} more" if len(items) > most else ""
    return ", ".join(items[:most]) + rest
