"""Borrowed layers: published layers that a build reuses from a registry, and downloads only if it reads them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TypeVar

from envkiln.base.errors import EnvkilnError
from envkiln.base.hashing import fingerprint

T = TypeVar("T")


class LostLayer(EnvkilnError):
    """An error for a layer that a build meant to reuse from a registry but couldn't download. A retry builds it."""


@dataclass(frozen=True)
class Loan:
    repository: str
    fact: Callable[[str], bytes | None] = lambda _: None
    """A function that takes a cache key and returns the result, such as a layer's scan, that the repository stores.

    It returns None if no result was published under that key.
    """
    fetch: Callable[[], object] | None = None
    """A function that downloads the layer or raises `LostLayer`. It is None if the image was read from a layout."""


def told(loans: Iterable[Loan], name: str) -> bytes | None:
    one_of_each = {loan.repository: loan for loan in loans}.values()
    return next((data for loan in one_of_each if (data := loan.fact(name)) is not None), None)


def despite_lost_layers(work: Callable[[], T]) -> T:
    """Run `work`, and run it again whenever a layer that it meant to reuse from a registry can't be downloaded.

    Finished layers stay in the cache. If the same layer fails twice, `LostLayer` is raised.
    """
    lost: set[str] = set()
    while True:
        try:
            return work()
        except LostLayer as error:
            if error.cause in lost:
                raise
            lost.add(error.cause)


def on_trust(key: str, loans: Iterable[Loan]) -> str:
    """Return the cache key for a result that depends on layers reused from registries.

    The layers' repositories are added to `key`, so a run that doesn't trust the same repositories never finds it.
    """
    repositories = sorted({loan.repository for loan in loans})
    return f"{key}-{fingerprint(repositories)[:16]}" if repositories else key
