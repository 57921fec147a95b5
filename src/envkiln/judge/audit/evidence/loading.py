"""What the loader makes of an image, worked out once for all rules."""

from functools import lru_cache
from typing import NamedTuple

from envkiln.judge.audit.evidence.failures import Failure, Linker
from envkiln.judge.audit.evidence.importance import Importance
from envkiln.judge.audit.evidence.view import View


class Loading(NamedTuple):
    linker: Linker
    failures: dict[str, list[Failure]]
    importance: Importance

    def loads(self, path: str) -> bool:
        return all(failure.kind == "call" for failure in self.failures.get(path, ()))


@lru_cache(maxsize=1)
def loading_of(view: View) -> Loading:
    linker = Linker(view)
    return Loading(linker, linker.failures, Importance(view, linker.failures.keys()))
