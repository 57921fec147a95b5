"""Derives source names and include or exclude patterns from paths."""

import posixpath
import re


def source_name(path: str, taken: list[str]) -> str:
    name = "-".join(re.findall(r"[a-z0-9]+", posixpath.basename(path).lower()))[:60].strip("-") or "source"
    return next(
        one for number in range(len(taken) + 1) if (one := f"{name}-{number + 1}" if number else name) not in taken
    )


def pattern_for(path: str) -> str:
    return "/" + re.sub(r"([*?\[\\])", r"\\\1", path)
