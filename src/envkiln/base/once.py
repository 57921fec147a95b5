"""Caches results for the lifetime of an object, or for one call of the Python API."""

import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar, cast

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])


class Once:
    """A cache that computes each key only once.

    Unlike `functools.cache`, it makes a concurrent caller wait for the first one, and it is freed together with the
    object that owns it.
    """

    def __init__(self) -> None:
        self._locks: dict[Hashable, threading.Lock] = {}
        self._results: dict[Hashable, Any] = {}

    def get(self, key: Hashable, make: Callable[[], T]) -> T:
        with self._locks.setdefault(key, threading.Lock()):
            if key not in self._results:
                self._results[key] = make()
        result: T = self._results[key]
        return result


_cache_clearers: list[Callable[[], None]] = []


def once_per_call(function: F) -> F:
    """Cache a function's results until the current call of envkiln's Python API ends.

    Data from the host or the network may change between calls.
    """
    remembering = cache(function)
    _cache_clearers.append(remembering.cache_clear)
    return cast(F, remembering)


@contextmanager
def one_call() -> Iterator[None]:
    """Clear the `once_per_call` caches before and after a call of the API, so that it behaves like a new process.

    A concurrent call also loses its cached results, which only makes it compute them again.
    """

    def forget() -> None:
        for clear in _cache_clearers:
            clear()

    forget()
    try:
        yield
    finally:
        forget()
