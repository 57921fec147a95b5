"""Runs work on daemon threads, so that Ctrl-C doesn't have to wait for it."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


def side_by_side(work: Callable[[T], R], items: Sequence[T], most: int) -> list[R]:
    """Apply `work` to each item on up to `most` threads, and return the results in order.

    No new item starts after a failure. An executor is not used because its threads would delay the program's exit.
    """
    if len(items) < 2:
        return [*map(work, items)]
    results: list[Future[R]] = [Future() for _ in items]
    pending, has_failed = iter(zip(items, results, strict=True)), threading.Event()

    def worker() -> None:
        while not has_failed.is_set() and (job := next(pending, None)):
            try:
                job[1].set_result(work(job[0]))
            except Exception as error:
                has_failed.set()
                job[1].set_exception(error)

    workers = [threading.Thread(target=worker, daemon=True) for _ in items[:most]]
    for thread in workers:
        thread.start()
    for thread in workers:
        thread.join()
    return [result.result() for result in results]
