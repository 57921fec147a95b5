"""A layer that is taken from a registry on the word of its records, and is downloaded only if something reads it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TypeVar

from envkiln.base.errors import EnvkilnError
from envkiln.base.hashing import fingerprint

T = TypeVar("T")


class LostLayer(EnvkilnError):
    """The registry could not deliver a layer after all. It is not lent again, so a second attempt makes it."""


@dataclass(frozen=True)
class Loan:
    repository: str
    fact: Callable[[str], bytes | None] = lambda _: None
    """Returns what the repository's records hold under a name, such as a layer's scan. A name is a key of the cache."""
    fetch: Callable[[], object] | None = None
    """Puts the layer at its path, or raises `LostLayer`. A loan that was read from a layout can't."""


def told(loans: Iterable[Loan], name: str) -> bytes | None:
    one_of_each = {loan.repository: loan for loan in loans}.values()
    return next((data for loan in one_of_each if (data := loan.fact(name)) is not None), None)


def despite_lost_layers(work: Callable[[], T]) -> T:
    """Repeat the work until it meets no lost layer. What an earlier attempt made is in the cache."""
    lost: set[str] = set()
    while True:
        try:
            return work()
        except LostLayer as error:
            if error.cause in lost:
                raise
            lost.add(error.cause)


def on_trust(key: str, loans: Iterable[Loan]) -> str:
    """Return the cache's key for what rests on these loans, so that no run finds it which doesn't trust them too."""
    repositories = sorted({loan.repository for loan in loans})
    return f"{key}-{fingerprint(repositories)[:16]}" if repositories else key
