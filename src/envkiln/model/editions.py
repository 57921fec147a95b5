"""Editions. Improvements change an image's bytes, so a lock names the set of rules that it is built by."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Literal

from envkiln.base.facts import read_facts

_TABLE = Path(__file__).parent / "facts" / "editions.yaml"

Tier = Literal["system", "cuda", "small cuda", "native", "framework", "large", "bucket", "conda command"]


@dataclass(frozen=True)
class Edition:
    lock_format: int
    package_order: tuple[Tier, ...]
    variables: Mapping[str, str]
    records_addresses: bool
    records_settings: bool
    streams_packages: bool
    meets_needs: bool
    changes: tuple[str, ...] = ()


@cache
def editions() -> dict[int, Edition]:
    return read_facts(_TABLE, dict[int, Edition])


def newest_edition() -> int:
    return max(editions())


def edition_changes(old: int, new: int) -> list[str]:
    """What moving from one to the other does to an image."""
    return [change for number in range(old + 1, new + 1) for change in editions()[number].changes]
