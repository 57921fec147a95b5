"""Limits CPU-bound threads to one for each core."""

import threading
from concurrent.futures import ThreadPoolExecutor


class Cores(ThreadPoolExecutor):
    """A thread pool with one worker for each core."""

    def __init__(self, count: int) -> None:
        super().__init__(count)
        self.count = count
        self.compiling = threading.Lock()
        """The lock that a source build holds, because it uses all cores."""
