"""Keeps the threads that compute to one for each core."""

import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager


class Cores(ThreadPoolExecutor):
    """A worker for each core. Work that brings threads of its own reserves workers in their place."""

    def __init__(self, count: int) -> None:
        super().__init__(count)
        self.count = count
        self.compiling = threading.Lock()
        """Held by a source build, which takes all cores."""
        self._reserving = threading.Lock()

    @contextmanager
    def reserved(self, wanted: int) -> Iterator[int]:
        """Waits its turn, and gives how many cores it got: at least one, at most all."""
        count, idle, done = max(1, min(wanted, self.count)), threading.Semaphore(0), threading.Event()

        def stand_by() -> None:
            idle.release()
            done.wait()

        try:
            # In one piece, or two callers could each get a part and wait for the other's.
            with self._reserving:
                for _ in range(count):
                    self.submit(stand_by)
            for _ in range(count):
                idle.acquire()
            yield count
        finally:
            done.set()
