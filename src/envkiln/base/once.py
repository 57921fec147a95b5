"""Work that several threads may want, and that is done once."""

import threading
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

T = TypeVar("T")


class Once:
    """Unlike `functools.cache`, it makes a second caller wait for the first, and it ends with its owner."""

    def __init__(self) -> None:
        self._locks: dict[Hashable, threading.Lock] = {}
        self._results: dict[Hashable, Any] = {}

    def get(self, key: Hashable, make: Callable[[], T]) -> T:
        with self._locks.setdefault(key, threading.Lock()):
            if key not in self._results:
                self._results[key] = make()
        result: T = self._results[key]
        return result
