"""Borrowed layers: a build trusts a registry's record of a layer, and downloads it only if something reads it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TypeVar

from envkiln.base.errors import EnvkilnError
from envkiln.base.hashing import fingerprint

T = TypeVar("T")


class LostLayer(EnvkilnError):
    """An error for a borrowed layer that the registry couldn't deliver. A second attempt builds the layer instead."""


@dataclass(frozen=True)
class Loan:
    repository: str
    fact: Callable[[str], bytes | None] = lambda _: None
    """A function that returns a result, such as a layer's scan, from the repository's records by its cache key."""
    fetch: Callable[[], object] | None = None
    """A function that downloads the layer or raises `LostLayer`. It is None for a loan that was read from a layout."""


def told(loans: Iterable[Loan], name: str) -> bytes | None:
    one_of_each = {loan.repository: loan for loan in loans}.values()
    return next((data for loan in one_of_each if (data := loan.fact(name)) is not None), None)


def despite_lost_layers(work: Callable[[], T]) -> T:
    """Run `work`, and retry each time that it raises `LostLayer` for a new layer. Finished parts stay in the cache."""
    lost: set[str] = set()
    while True:
        try:
            return work()
        except LostLayer as error:
            if error.cause in lost:
                raise
            lost.add(error.cause)


def on_trust(key: str, loans: Iterable[Loan]) -> str:
    """Return the cache key for a result that depends on borrowed layers, by adding their repositories to `key`.

    A run that doesn't trust the same repositories then never finds the result.
    """
    repositories = sorted({loan.repository for loan in loans})
    return f"{key}-{fingerprint(repositories)[:16]}" if repositories else key
