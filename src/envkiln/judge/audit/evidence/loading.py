"""Computes which of an image's binaries load, once for all rules."""

from functools import lru_cache
from typing import NamedTuple

from envkiln.judge.audit.evidence.failures import Linker, LoadFailure
from envkiln.judge.audit.evidence.importance import Importance
from envkiln.judge.audit.evidence.view import View


class Loading(NamedTuple):
    linker: Linker
    failures: dict[str, list[LoadFailure]]
    importance: Importance

    def loads(self, path: str) -> bool:
        return all(failure.kind == "call" for failure in self.failures.get(path, ()))


@lru_cache(maxsize=1)
def loading_of(view: View) -> Loading:
    linker = Linker(view)
    return Loading(linker, linker.failures, Importance(view, linker.failures.keys()))


def unloadable_gpu_code(view: View) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Return the paths of all GPU binaries that ld.so can't load, and of those whose failure matters most.

    The second tuple has the unloadable files that leave their package with no working GPU code. Both are empty if the
    image has no libc, because it is then only part of an image.
    """
    if not view.glibc:
        return (), ()
    loading = loading_of(view)
    unloadable = tuple(path for path in view.kernels if not loading.loads(path))
    if view.asks_for_gpus and len(unloadable) == len(view.kernels) > 0:
        return unloadable, unloadable
    sole = (path for path in loading.failures if loading.importance.is_the_gpu_code(path))
    return unloadable, tuple(path for path in sole if loading.importance.severity(path) == "error")
